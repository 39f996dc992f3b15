/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which probes check each backend, and the addresses that their sockets use. It changes nothing. */
#pragma once

#include "health/checker.h"
#include "reconcile/applied_service.h"

#define PROBES_PER_BACKEND 2

struct probe_plan {
	/* In the order of the backends. Each target's `owner` is its struct applied_backend. */
	ARRAY(struct probe_spec) specs;
	ARRAY(struct probe_spec *) sorted; /* the same, for the checker */
	ARRAY(uint32_t) ifindexes; /* of the links by which checks to a VIP leave */
};

/* It also sets each service's `unchecked_family`. */
struct probe_plan probe_plan_make(struct applied_services *services, const struct config *config,
				  const struct net_snapshot *net);
/* Fills in `sorted`, which takes too long for the event loop. */
void probe_plan_sort(struct probe_plan *plan);
void probe_plan_free(struct probe_plan *plan);
