/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where the kernel would send a packet for an address: its route, and that route's neighbour. */
#pragma once

#include "net/links.h"
#include "net/nexthop_objects.h"

struct nexthop {
	struct hb_addr destination;
	int error; /* errno of the route lookup, or 0 */
	bool local; /* the destination is this host */
	bool routed; /* through a gateway, rather than on-link */
	bool resolved;
	uint16_t weight; /* among the branches of a multipath route */
	uint32_t ifindex;
	uint32_t vrf; /* the ifindex of the one that has the route, or 0 */
	bool by_source; /* the route is that from `source`, which a socket must therefore bind to */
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

/* What routes depend on besides their destination. */
struct route_policy {
	ARRAY(uint32_t) vrfs; /* ifindexes, or 0 for none; the first that has a route counts */
	bool has_source_rules; /* without which the next two are empty */
	ARRAY(struct hb_addr) sources; /* in place of a route's own choice */
	ARRAY(struct hb_addr) bridged; /* sorted: l2 backends, which no source applies to */
};

/*
 * Sorts the next hops, drops repeated ones, and looks up the routes that `known`, which may be
 * null, lacks.
 */
void nexthops_route(struct netlink *netlink, const struct route_policy *policy,
		    struct nexthops *nexthops, const struct nexthops *known);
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

/* A route's next hops, as far as one message of the kernel's tells. */
struct route_branches {
	struct nexthops *list; /* they are added to this */
	struct nexthop model; /* what they have in common */
	uint32_t object; /* not 0 if the route only names a next hop object */
};

/* Sets `routed` and `via` from a route's attributes. */
void route_read_gateway(struct nexthop *nexthop, int af, const struct nlattr *const *attributes);
/* A netlink_reader for a route with several next hops. */
void route_branches_read(const struct nlmsghdr *message, void *branches);
/* Afterwards: adds those of the route's object, if it has one, by way of `cache`. */
void route_branches_finish(struct netlink *netlink, const struct route_branches *branches,
			   struct nexthop_object *cache);
