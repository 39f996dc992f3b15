/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How packets reach a backend, by a snapshot of the network; or why they cannot. */
#pragma once

#include "dataplane/plan.h"
#include "reconcile/net_snapshot.h"

/* Null if there is none. */
const char *backend_path_error(const struct net_snapshot *net, const struct config *config,
			       const struct service *service, const struct hb_addr *backend);
/* Adds the path's ECMP group, if it has one, to the plan. */
struct plan_path backend_path_plan(struct plan *plan, const struct net_snapshot *net,
				   const struct config *config, const struct service *service,
				   const struct hb_addr *backend);
/* For NAT's replies, which may leave by any of the interfaces. */
uint32_t client_path_mtu(const struct net_snapshot *net, const struct config *config);
/* Where this host is one of an l2 service's backends, the others may be balancers too. */
void backend_paths_mark_peers(struct plan_service *service);
