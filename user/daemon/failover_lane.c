// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/failover_lane.h"

#include <stdlib.h>
#include <sys/param.h>

#include "daemon/worker.h"
#include "util/loop.h"

#define GATHER_MS 1
#define GATHER_MAX_MS 20
/* Gathering rests this many times as long as it takes. */
#define GATHER_REST 4

struct failover_lane {
	struct failover_lane_parts parts;
	struct worker *worker;
	struct event *timer;
	int64_t rested_ms; /* when verdicts may be gathered again */
	bool stopping;
	int64_t began_ms;
	struct failover_result result;
};

static void lane_dispatch(struct failover_lane *lane);

static void lane_job(void *context)
{
	struct failover_lane *lane = context;

	lane->result = failover_run(lane->parts.reconciler);
}

static void lane_done(void *context)
{
	struct failover_lane *lane = context;

	if (lane->result.revised)
		lane->parts.published(lane->parts.context, lane->result,
				      clock_ms() - lane->began_ms);
	lane_dispatch(lane);
}

static void lane_dispatch(struct failover_lane *lane)
{
	if (lane->stopping || worker_is_busy(lane->worker) ||
	    verdict_queue_is_empty(lane->parts.reconciler->verdicts))
		return;
	lane->began_ms = clock_ms();
	worker_start(lane->worker, lane_job, lane_done, lane);
}

static void on_gather(UNUSED int fd, UNUSED short what, void *context)
{
	struct failover_lane *lane = context;
	int64_t began_ms = clock_ms();

	health_sync_post(lane->parts.health, lane->parts.reconciler->verdicts);
	lane->rested_ms = began_ms + (1 + GATHER_REST) * (clock_ms() - began_ms);
	lane_dispatch(lane);
}

struct failover_lane *failover_lane_open(struct event_base *base,
					 const struct failover_lane_parts *parts, struct error *err)
{
	struct worker *worker = worker_open(base, err);
	struct failover_lane *lane;

	if (!worker)
		return NULL;
	lane = mem_alloc(1, sizeof(*lane));
	*lane = (struct failover_lane){ *parts, worker,
					.timer = evtimer_new(base, on_gather, lane) };
	return lane;
}

void failover_lane_close(struct failover_lane *lane)
{
	if (!lane)
		return;
	lane->stopping = true;
	worker_close(lane->worker);
	event_free(lane->timer);
	free(lane);
}

/* The checker calls this in the middle of its own work, so gathering starts from a timer. */
void failover_lane_wake(struct failover_lane *lane)
{
	int64_t rest_ms = lane->rested_ms - clock_ms();

	if (!evtimer_pending(lane->timer, NULL))
		timer_set(lane->timer, MIN(MAX(rest_ms, GATHER_MS), GATHER_MAX_MS));
}

bool failover_lane_is_stuck(const struct failover_lane *lane)
{
	return worker_is_stuck(lane->worker);
}
