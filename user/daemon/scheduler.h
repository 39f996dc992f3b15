/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Decides what the worker does next: a sweep, or a pass. Requests, netlink events and timers only
 * mark work as due, and one pass then serves all that has come together. Health has its own lane.
 */
#pragma once

#include "daemon/change_queue.h"
#include "daemon/counter_watch.h"
#include "daemon/flow_sweep.h"
#include "daemon/health_sync.h"
#include "daemon/sync_driver.h"
#include "reconcile/reconcile.h"

struct scheduler;

/* They must all outlast the scheduler. */
struct scheduler_parts {
	struct reconciler *reconciler;
	struct change_queue *changes;
	struct flow_sweep *sweep;
	struct counter_watch *counters;
	struct health_sync *health;
	struct pmtus *pmtus;
	const struct sync_driver *sync;
	/* As in struct pass, and so on the worker. */
	int (*check)(const struct config *config, const struct config *previous, struct error *err);
	void (*applied)(void *context, const struct applied_state *applied);
	void (*swept)(void *context); /* see scheduler_refresh_flow_counts() */
	void *context;
};

/* Open it before the first pass, so that no change of the network is missed. */
struct scheduler *scheduler_open(struct event_base *base, const struct scheduler_parts *parts,
				 struct error *err);
/* Lets a running job end, and refuses the changes that are still waiting. */
void scheduler_close(struct scheduler *scheduler);
/* Once the daemon's first pass has published its state. */
void scheduler_start(struct scheduler *scheduler);
/* Starts no more jobs, and refuses all changes but those of the running one. */
void scheduler_stop(struct scheduler *scheduler);
bool scheduler_is_busy(const struct scheduler *scheduler);

/* Takes over the change's `request`. */
void scheduler_submit(struct scheduler *scheduler, const struct change *change);
void scheduler_note_health(struct scheduler *scheduler);
/* Makes a pass due, after a pause in which more such news may come. */
void scheduler_note_network(struct scheduler *scheduler);
/*
 * Has the flows counted again if the counts are stale. Returns whether that is quick enough to wait
 * for; `swept` is then called at its end.
 */
bool scheduler_refresh_flow_counts(struct scheduler *scheduler);

const struct applied_state *scheduler_applied(const struct scheduler *scheduler);
struct timing scheduler_swaps(const struct scheduler *scheduler);
bool scheduler_is_stuck(const struct scheduler *scheduler);
