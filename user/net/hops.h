/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where the kernel would send a packet for an address: its route, and that route's neighbour. */
#pragma once

#include "net/links.h"

struct hop {
	struct hb_addr destination;
	int error; /* errno of the route lookup, or 0 */
	bool local; /* the destination is this host */
	bool routed; /* through a gateway, rather than on-link */
	bool resolved;
	uint32_t ifindex;
	uint32_t mtu; /* of the route, or 0 if it has none of its own */
	struct hb_addr via; /* the gateway, or the destination itself */
	struct hb_addr source; /* with family 0 if the host has none that is usable */
	uint8_t mac[ETH_ALEN];
};

/* Sorted by destination, once hops_route() has run. */
struct hops {
	struct hop *items;
	size_t count;
};

/* Sorts the hops, drops repeated ones, and looks up the routes that `known`, which may be null,
 * lacks. */
void hops_route(struct netlink *netlink, struct hops *hops, const struct hops *known);
const struct hop *hops_find(const struct hops *hops, const struct hb_addr *destination);
