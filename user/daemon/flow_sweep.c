// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/flow_sweep.h"

#include <stdlib.h>
#include <sys/param.h>

#include "state/weights.h"
#include "util/clock.h"
#include "util/log.h"

#define CHEAP_SWEEP_MS 25
#define SWEEP_REST 20
#define ASKED_SWEEP_REST 4

void flow_sweep_init(struct flow_sweep *sweep)
{
	*sweep = (struct flow_sweep){ .counts = shared_new(sizeof(*sweep->counts), NULL),
				      .handshakes = shared_new(sizeof(*sweep->handshakes), NULL),
				      .history = mem_alloc(1, sizeof(*sweep->history)) };
}

void flow_sweep_free(struct flow_sweep *sweep)
{
	shared_release(sweep->counts);
	shared_release(sweep->handshakes);
	free(sweep->history);
}

bool flow_sweep_is_rested(const struct flow_sweep *sweep, bool asked)
{
	int64_t rested_ms = clock_ms() - sweep->ended_ms;

	return asked ? sweep->took_ms * ASKED_SWEEP_REST <= rested_ms
		     : sweep->took_ms * SWEEP_REST <= MAX(FLOW_SWEEP_MS, rested_ms);
}

bool flow_sweep_is_cheap(const struct flow_sweep *sweep)
{
	return sweep->took_ms <= CHEAP_SWEEP_MS;
}

void flow_sweep_run(struct flow_sweep *sweep, struct dataplane *dataplane)
{
	struct error err;

	sweep->fresh = shared_new(sizeof(*sweep->fresh), NULL);
	if (!dataplane_sweep(dataplane, sweep->fresh, &err))
		return;
	log_line("%s", err.text);
	shared_release(sweep->fresh);
	sweep->fresh = NULL;
}

bool flow_sweep_finish(struct flow_sweep *sweep, int64_t began_ms,
		       const struct applied_services *services, bool flooded)
{
	sweep->ended_ms = clock_ms();
	sweep->took_ms = sweep->ended_ms - began_ms;
	if (!sweep->fresh)
		return false;
	shared_release(sweep->counts);
	sweep->counts = sweep->fresh;
	sweep->counts_ms = began_ms;
	sweep->fresh = NULL;
	shared_release(sweep->handshakes);
	sweep->handshakes =
		handshakes_judge(sweep->history, sweep->counts, services, flooded, began_ms);
	return true;
}

/*
 * A removal begins when its handover is over. It ends at its deadline, or as soon as no flow or
 * client is left; but under second chance the flows that come by a hop are not counted.
 */
static bool removal_is_due(const struct applied_backend *backend, const struct flow_counts *counts,
			   bool complete)
{
	uint32_t id = backend->planned->id;

	if (backend->state->handover)
		return backend->planned->handover == HANDOVER_OVER;
	return backend->state->remove_at <= clock_steady_ms() ||
	       (complete && !(backend->service->second_chance || counts->open[id] ||
			      counts->closed[id] || counts->persistent[id]));
}

json_t *flow_sweep_due_removals(const struct flow_sweep *sweep,
				const struct applied_services *services, bool complete)
{
	json_t *due = json_array();

	array_for_each(service, services)
		array_for_each(backend, &service->backends)
			if (backend->state->removing &&
			    removal_is_due(backend, sweep->counts, complete))
				json_array_append_new(
					due, json_pack("[ss]", service->name,
						       backend_key_text(&backend->key).text));
	if (json_array_size(due))
		return due;
	json_decref(due);
	return NULL;
}
