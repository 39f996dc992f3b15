/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps the health checks' filters on the links that checks leave by and answers come in on. */
#pragma once

#include "dataplane/tc/probe_prog.h"
#include "reconcile/probe_target.h"

struct probe_links {
	struct probe_prog *probe_prog; /* loaded when first needed */
	ARRAY(uint32_t) ifindexes;
};

/* If no check of the plan goes to a VIP, it removes them all. */
int probe_attach_sync(struct probe_links *probe_links, struct netlink *netlink,
		      const struct probe_plan *plan, const struct config *config,
		      const struct net_snapshot *net, struct error *err);
void probe_attach_close(struct probe_links *probe_links, struct netlink *netlink);
