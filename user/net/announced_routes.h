/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The routes that a routing daemon learns VIPs from: blackholes, in a table that nothing routes by.
 */
#pragma once

#include "net/netlink.h"
#include "util/addr.h"

struct announced_route {
	struct hb_addr address;
	uint32_t table;
};

/* By address. */
struct announced_routes {
	struct announced_route *items;
	size_t count;
};

/* Halbach's, in that table or with 0 in any. The caller frees `items`, also after a failure. */
int announced_routes_read(struct netlink *netlink, uint32_t table, struct announced_routes *routes,
			  struct error *err);
/* Repeating either succeeds. */
int announced_route_add(struct netlink *netlink, const struct announced_route *route,
			struct error *err);
int announced_route_remove(struct netlink *netlink, const struct announced_route *route,
			   struct error *err);
/* Removes them all, and gives the routers a moment to hear of it. Returns how many, or -1. */
int announced_routes_withdraw(struct netlink *netlink, uint32_t table, struct error *err);
