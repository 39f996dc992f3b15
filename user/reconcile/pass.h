/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One pass: the step that makes the host do what a model says. */
#pragma once

#include "reconcile/reconciler.h"
#include "sync/status.h"

struct pass {
	struct reconciler *reconciler;
	/* The caller's, and seen by nobody else: it gets the verdicts that come during the pass. */
	struct model *model;
	const struct model *previous; /* what ran last; null on a first start */
	const struct applied_state *published; /* what `model` is a copy from; null at start */
	struct pmtus pmtus;
	const struct sync_status *sync; /* null until sync runs */
	bool has_changes;
	bool store; /* health is not stored, so a full disk cannot hold up a failover */
	bool dry_run;
	bool detach;
	bool force; /* flows may break as ports pass between direct return and NAT */
	bool resync; /* it also confirms neighbours, and looks after the state directory */
	bool same_routes; /* as in `published` */
	/* The caller's own test of a configuration, before anything changes. It may be null. */
	int (*check)(const struct config *config, const struct config *previous, struct error *err);

	int result;
	struct error err;
	/* The caller frees these two, which may be null. */
	json_t *offloads; /* lines about those that it has changed */
	json_t *problems; /* lines about new ones */
	struct forecast *forecast; /* of a dry run; the caller finishes it */
	bool swapped; /* some table */
	bool swap_failed;
	bool failed_over; /* health changed during it */

	struct applied_state *applied; /* while it runs */
	bool began; /* to change the host */
};

static inline const struct config *pass_previous_config(const struct pass *pass)
{
	return pass->previous ? &pass->previous->running : NULL;
}
