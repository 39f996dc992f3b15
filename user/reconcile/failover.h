/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Turns health verdicts into tables without a pass. It reads no network and stores nothing, and so
 * can run beside a pass that plans, builds or waits. During a commit the pass calls it itself.
 */
#pragma once

#include "reconcile/reconciler.h"

/* A model and its plan, which nobody else sees yet, and whose backends are in the data plane. */
struct failover {
	struct reconciler *reconciler;
	struct model *model;
	struct plan *plan;
	struct staging *staged; /* tables of the plan that are still to be installed, or null */
	ARRAY(size_t) revised; /* indexes of services; the caller frees them */
	struct error err;
};

/* With `writing` held: installs the tables for the most urgent verdicts, in some milliseconds. */
int failover_step(struct failover *failover);

struct failover_result {
	bool revised;
	bool swapped; /* some table */
	bool failed; /* some tables are stale, and a pass must mend them */
};

/* Takes `writing`, makes steps on the published state for a moment, and publishes the result. */
struct failover_result failover_run(struct reconciler *reconciler);
