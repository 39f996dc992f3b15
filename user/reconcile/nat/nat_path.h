/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What NAT adds to a backend's path: source addresses and ports, and perhaps the detour. */
#pragma once

#include "dataplane/plan.h"
#include "reconcile/net_snapshot.h"

/* Whether native XDP cannot both send by that device and see what comes in on it. */
bool nat_needs_detour(const struct net_snapshot *net, const struct config *config,
		      const struct link *link);
/* Why sessions could have no source by that next hop, or null. */
const char *nat_path_error(const struct net_snapshot *net, const struct config *config,
			   const struct service *service, const struct nexthop *nexthop);
/* Why new ones could have no port, though open ones go on; or null. */
const char *nat_ports_error(const struct net_snapshot *net, const struct config *config,
			    const struct service *service, const struct nexthop *nexthop);
/* For a path without the first kind of error. Adds its sources to the plan. */
void nat_path_complete(struct plan_backend *backend, struct plan *plan,
		       const struct net_snapshot *net, const struct config *config,
		       const struct service *service);
