/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Sweeps of the flow table: when they run, what they count, and which removals that ends. */
#pragma once

#include "dataplane/dataplane.h"
#include "reconcile/handshakes.h"

#define FLOW_SWEEP_MS 1000

struct flow_sweep {
	const struct flow_counts *counts; /* a shared object, from the last sweep that succeeded */
	int64_t counts_ms; /* when that sweep began */
	int64_t ended_ms; /* of the last sweep, like `took_ms` */
	int64_t took_ms;
	const struct handshake_troubles *handshakes; /* likewise shared, and from that sweep */
	struct handshake_history *history;
	struct flow_counts *fresh; /* the running sweep's; null if it has failed */
};

void flow_sweep_init(struct flow_sweep *sweep);
void flow_sweep_free(struct flow_sweep *sweep);

/* Sweeps rest for a multiple of the time that they take: a smaller one if somebody has asked. */
bool flow_sweep_is_rested(const struct flow_sweep *sweep, bool asked);
/* Whether a sweep is so short that a request may wait for it. */
bool flow_sweep_is_cheap(const struct flow_sweep *sweep);

/* It blocks, and writes nothing but `fresh`, so that it can run on the worker. */
void flow_sweep_run(struct flow_sweep *sweep, struct dataplane *dataplane);
/* After that, on the event loop. Returns whether there are new counts. */
bool flow_sweep_finish(struct flow_sweep *sweep, int64_t began_ms,
		       const struct applied_services *services, bool flooded);
/*
 * The request for edit_backends_finish(), or null if no removal is ready for its next step.
 * `complete`: the counts have all that peers have to tell.
 */
json_t *flow_sweep_due_removals(const struct flow_sweep *sweep,
				const struct applied_services *services, bool complete);
