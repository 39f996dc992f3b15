/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Between the model and the checker: what is to be probed, and what the probes have found. */
#pragma once

#include "reconcile/probe_target.h"
#include "reconcile/reconcile.h"

struct backend_probes {
	struct probe *probes[PROBES_PER_BACKEND]; /* null where there is none */
};

struct health_sync {
	struct checker *checker;
	ARRAY(struct backend_probes) backends; /* of all pools in turn */
	ARRAY(size_t) firsts; /* where each pool's begin */
};

/* The model and the report must last until the next call has returned. */
void health_sync_probes(struct health_sync *health_sync, const struct model *model,
			const struct applied_state *applied);
void health_sync_close(struct health_sync *health_sync);

/* Gives a copy of the watched model the health that the probes have found. */
void health_sync_apply(const struct health_sync *health_sync, struct model *copy);
/* What is wrong, by the last checks: "connection refused (tcp 192.0.2.10:80)", or "". */
struct error health_sync_reason(const struct health_sync *health_sync, size_t pool, size_t backend);
/* Notes an event for each backend whose health differs between the two. `after` is watched. */
void health_sync_note_changes(const struct health_sync *health_sync, const struct model *before,
			      const struct model *after);
