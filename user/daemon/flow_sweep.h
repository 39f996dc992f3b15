/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Sweeps of the flow table: when they run, what they count, and which removals that ends. */
#pragma once

#include "dataplane/dataplane.h"
#include "reconcile/applied_service.h"

#define FLOW_SWEEP_MS 1000

struct flow_sweep {
	const struct flow_counts *counts; /* a shared object, from the last sweep that succeeded */
	int64_t counts_ms; /* when that sweep began */
	int64_t ended_ms; /* of the last sweep, like `took_ms` */
	int64_t took_ms;
	uint64_t refusals; /* the counter and the table's rating, as they were last read */
	uint32_t capacity;
	int64_t refused_ms; /* when that counter last rose, or 0 */
	struct flow_counts *fresh; /* the running sweep's; null if it has failed */
};

void flow_sweep_init(struct flow_sweep *sweep);
void flow_sweep_free(struct flow_sweep *sweep);

/* Sweeps rest for a multiple of the time that they take: a smaller one if somebody has asked. */
bool flow_sweep_is_rested(const struct flow_sweep *sweep, bool asked);
/* Whether a sweep is so short that it may hold up the event loop. */
bool flow_sweep_is_cheap(const struct flow_sweep *sweep);

/* On the event loop, after each pass and for each snapshot. */
void flow_sweep_read_refusals(struct flow_sweep *sweep, struct dataplane *dataplane);
/* Whether the flow table has had no room for a flow within the last minute. */
bool flow_sweep_saw_refusal(const struct flow_sweep *sweep);

/* It blocks, and writes nothing but `fresh`, so that it can run on the worker. */
void flow_sweep_run(struct flow_sweep *sweep, struct dataplane *dataplane);
/* After that, on the event loop. Returns whether there are new counts. */
bool flow_sweep_finish(struct flow_sweep *sweep, int64_t began_ms);
/* The request for edit_backends_finish(), or null if no removal is ready for its next step. */
json_t *flow_sweep_due_removals(const struct flow_sweep *sweep,
				const struct applied_services *services);
