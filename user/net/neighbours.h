/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The MAC addresses of next hops. Forwarded packets never pass the kernel's neighbour table, so
 * it would neither learn these nor notice that one has changed unless it is asked to.
 */
#pragma once

#include "net/nexthop.h"

/* Fills in the MAC of each next hop that the kernel knows, and has it ask for the others. */
int neighbours_resolve(struct netlink *netlink, struct nexthops *nexthops, struct error *err);
/* Has the kernel confirm next hops: a bounded number for each call, taking turns by `round`. */
int neighbours_confirm(struct netlink *netlink, const struct nexthops *nexthops, size_t round,
		       struct error *err);
