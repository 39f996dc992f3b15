/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where the kernel would send a packet for an address: its route, and that route's neighbour. */
#pragma once

#include "net/links.h"

struct nexthop {
	struct hb_addr destination;
	int error; /* errno of the route lookup, or 0 */
	bool local; /* the destination is this host */
	bool routed; /* through a gateway, rather than on-link */
	bool resolved;
	bool confirmed; /* the neighbour has answered lately */
	bool foreign; /* another program maintains its neighbour entry */
	uint16_t weight; /* among the branches of a multipath route */
	uint32_t ifindex;
	uint32_t mtu; /* of the route, or 0 if it has none of its own */
	bool mtu_learnt; /* from an ICMP error about the host's own traffic */
	struct hb_addr via; /* the gateway, or the destination itself */
	struct hb_addr source; /* with family 0 if the host has none that is usable */
	uint8_t mac[ETH_ALEN];
};

/* Sorted by destination, once nexthops_route() has run. */
struct nexthops {
	struct nexthop *items;
	size_t count;
};

/*
 * Sorts the next hops, drops repeated ones, and looks up the routes that `known`, which may be
 * null, lacks.
 */
void nexthops_route(struct netlink *netlink, struct nexthops *nexthops,
		    const struct nexthops *known);
const struct nexthop *nexthops_find(const struct nexthops *nexthops,
				    const struct hb_addr *destination);

/*
 * Lists the live next hops of each of `nexthops` whose route has several, but takes them from
 * `known` for those in `known_nexthops`. Both may be null.
 */
void nexthops_route_multipath(struct netlink *netlink, struct nexthops *branches,
			      const struct nexthops *nexthops, const struct nexthops *known,
			      const struct nexthops *known_nexthops);
/* The part of that list which is for one destination. */
struct nexthops nexthops_to(const struct nexthops *branches, const struct hb_addr *destination);
/* The next hops of the main table's best default route in that family. The caller frees them. */
struct nexthops nexthops_of_default_route(struct netlink *netlink, enum hb_family family);
