/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The one step that makes the host do what a model says: plan, build, store, commit. */
#pragma once

#include "dataplane/dataplane.h"
#include "reconcile/applied_state.h"
#include "reconcile/egress.h"
#include "reconcile/probe_attach.h"
#include "reconcile/vip_guard.h"
#include "state/store.h"

/* Used by one thread at a time. */
struct reconciler {
	struct netlink *netlink;
	struct store *store;
	struct interfaces interfaces;
	struct probe_links probe_links;
	struct egress_links egress;
	struct vip_guard *vip_guard;
	struct dataplane *dataplane;
	bool in_doubt; /* a commit failed, so the data plane may not hold the last applied state */
	size_t confirmations;
};

struct pass {
	struct reconciler *reconciler;
	const struct model *model;
	const struct model *previous; /* what ran last; null on a first start */
	const struct applied_state *published; /* null at start */
	struct pmtus pmtus; /* a copy, which the pass frees */
	bool store; /* health is not stored, so a full disk cannot hold up a failover */
	bool dry_run;
	bool detach;
	bool confirm_neighbours;
	bool same_routes; /* as in `published` */
	/* The caller's own test of a configuration, before anything changes. It may be null. */
	int (*check)(const struct config *config, const struct config *previous, struct error *err);

	int result;
	struct error err;
	/* Of `model`; or after a failure, if not null, of `previous`, which was put back. */
	struct applied_state *applied;
	struct probe_plan probes; /* with `applied`: the checks to run. The caller frees it. */
	const struct probe_prog *probe_prog; /* steers them; null until one has needed it */
	json_t *offloads; /* lines about those that it has changed; the caller frees them */
	json_t *moves; /* of a dry run */
	bool swapped; /* some table */
	bool swap_failed;
};

/* Takes over what runs on the model's interfaces, with the health and the MTUs found there. */
int reconciler_open(struct reconciler *reconciler, struct store *store, struct model *model,
		    const struct model *previous, struct pmtus *pmtus, struct error *err);
void reconciler_close(struct reconciler *reconciler);

/* It blocks, so it runs off the event loop. */
void reconcile_run(struct pass *pass);
