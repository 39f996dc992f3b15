/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps the health checks' filters on the links that checks leave by and answers come in on. */
#pragma once

#include "dataplane/probe_prog.h"
#include "reconcile/net_snapshot.h"

struct hooks {
	struct diversion *diversion; /* loaded when first needed */
	ARRAY(uint32_t) ifindexes;
};

/* With `wanted` false, or no check that goes to a VIP, it removes them all. */
int hooks_sync(struct hooks *hooks, struct netlink *netlink, const struct model *model,
	       const struct survey *survey, bool wanted, struct error *err);
void hooks_close(struct hooks *hooks, struct netlink *netlink);
