// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/nexthop.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

void route_read_gateway(struct nexthop *nexthop, int af, const struct nlattr *const *attributes)
{
	nexthop->routed = attributes[RTA_GATEWAY] || attributes[RTA_VIA];
	nexthop->via = nexthop->destination;
	if (attributes[RTA_GATEWAY])
		nexthop->via = addr_from_bytes(af, mnl_attr_get_payload(attributes[RTA_GATEWAY]));
	/* An IPv4 route with an IPv6 gateway. */
	if (attributes[RTA_VIA]) {
		const struct rtvia *via = mnl_attr_get_payload(attributes[RTA_VIA]);

		nexthop->via = addr_from_bytes(via->rtvia_family, via->rtvia_addr);
	}
}

static void route_read(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[RTA_MAX + 1];
	const struct nlattr *metrics[RTAX_MAX + 1];
	struct nexthop *nexthop = context;

	netlink_attributes(message, sizeof(*route), attributes, RTA_MAX);
	netlink_nested(attributes[RTA_METRICS], metrics, RTAX_MAX);
	nexthop->local = route->rtm_type == RTN_LOCAL;
	if (!nexthop->local && route->rtm_type != RTN_UNICAST)
		nexthop->error = ENETUNREACH;
	nexthop->ifindex = netlink_u32(attributes[RTA_OIF]);
	nexthop->mtu = netlink_u32(metrics[RTAX_MTU]);
	nexthop->mtu_learnt =
		nexthop->mtu && attributes[RTA_CACHEINFO] &&
		((const struct rta_cacheinfo *)mnl_attr_get_payload(attributes[RTA_CACHEINFO]))
			->rta_expires;
	route_read_gateway(nexthop, route->rtm_family, attributes);
	if (attributes[RTA_PREFSRC])
		nexthop->source = addr_from_bytes(route->rtm_family,
						  mnl_attr_get_payload(attributes[RTA_PREFSRC]));
	if (nexthop->source.family == HB_IPV6 && (IN6_IS_ADDR_LINKLOCAL(nexthop->source.word) ||
						  IN6_IS_ADDR_LOOPBACK(nexthop->source.word)))
		nexthop->source = (struct hb_addr){ 0 };
}

/* For the destination, VRF and source that `nexthop` has. */
static int route_ask(struct netlink *netlink, const struct nexthop *nexthop, uint32_t flags,
		     netlink_reader reader, void *context)
{
	struct nlmsghdr *message = netlink_begin(netlink, RTM_GETROUTE, 0, sizeof(struct rtmsg));
	struct rtmsg *route = mnl_nlmsg_get_payload(message);
	size_t size = addr_size(&nexthop->destination);

	route->rtm_family = addr_af(&nexthop->destination);
	route->rtm_dst_len = 8 * size;
	route->rtm_flags = flags;
	mnl_attr_put(message, RTA_DST, size, nexthop->destination.word);
	if (nexthop->vrf)
		mnl_attr_put_u32(message, RTA_OIF, nexthop->vrf);
	if (nexthop->by_source) {
		route->rtm_src_len = 8 * size;
		mnl_attr_put(message, RTA_SRC, size, nexthop->source.word);
	}
	return netlink_finish(netlink, reader, context);
}

static struct nexthop route_find(struct netlink *netlink, const struct hb_addr *destination,
				 uint32_t vrf, struct hb_addr source)
{
	struct nexthop nexthop = { *destination, .vrf = vrf, .source = source,
				   .by_source = source.family };

	if (route_ask(netlink, &nexthop, 0, route_read, &nexthop))
		nexthop.error = errno;
	if (source.family)
		nexthop.source = source;
	return nexthop;
}

/* As for a socket: first for a source, unless one is given, and then from that source. */
static struct nexthop route_find_by_policy(struct netlink *netlink,
					   const struct route_policy *policy,
					   const struct hb_addr *destination, uint32_t vrf)
{
	struct nexthop plain = route_find(netlink, destination, vrf, (struct hb_addr){ 0 });
	struct hb_addr source = plain.source;

	array_for_each(given, &policy->sources)
		if (given->family == destination->family)
			source = *given;
	if (!policy->has_source_rules || !source.family || plain.local ||
	    (!plain.error && !plain.routed && addrs_search(&policy->bridged, destination)))
		return plain;
	return route_find(netlink, destination, vrf, source);
}

void nexthops_route(struct netlink *netlink, const struct route_policy *policy,
		    struct nexthops *nexthops, const struct nexthops *known)
{
	addr_sort_unique(nexthops, destination);
	array_for_each(nexthop, nexthops) {
		const struct hb_addr destination = nexthop->destination;
		const struct nexthop *earlier = known ? nexthops_find(known, &destination) : NULL;

		*nexthop =
			earlier ? *earlier : (struct nexthop){ destination, .error = ENETUNREACH };
		for (size_t i = 0; i < policy->vrfs.count && nexthop->error; i++)
			*nexthop = route_find_by_policy(netlink, policy, &destination,
							policy->vrfs.items[i]);
	}
}

const struct nexthop *nexthops_find(const struct nexthops *nexthops,
				    const struct hb_addr *destination)
{
	return addr_search(nexthops, destination, destination);
}

void route_branches_read(const struct nlmsghdr *message, void *branches)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[RTA_MAX + 1];
	struct route_branches *list = branches;
	const struct rtnexthop *next;
	int left;

	netlink_attributes(message, sizeof(*route), attributes, RTA_MAX);
	if (!attributes[RTA_MULTIPATH]) {
		list->object = attributes[RTA_OIF] ? 0 : netlink_u32(attributes[RTA_NH_ID]);
		return;
	}
	next = mnl_attr_get_payload(attributes[RTA_MULTIPATH]);
	left = mnl_attr_get_payload_len(attributes[RTA_MULTIPATH]);
	for (; RTNH_OK(next, left); left -= RTNH_ALIGN(next->rtnh_len), next = RTNH_NEXT(next)) {
		struct nexthop branch = list->model;

		netlink_sort((const char *)RTNH_DATA(next), (const char *)next + next->rtnh_len,
			     attributes, RTA_MAX);
		route_read_gateway(&branch, route->rtm_family, attributes);
		branch.ifindex = next->rtnh_ifindex;
		branch.weight = next->rtnh_hops + 1;
		if (!(next->rtnh_flags & (RTNH_F_DEAD | RTNH_F_LINKDOWN)))
			*array_push(list->list) = branch;
	}
}

void route_branches_finish(struct netlink *netlink, const struct route_branches *branches,
			   struct nexthop_object *cache)
{
	if (!branches->object)
		return;
	nexthop_object_read(netlink, branches->object, cache);
	array_for_each(member, &cache->members) {
		struct nexthop branch = branches->model;

		branch.routed = member->gateway.family;
		branch.via = branch.routed ? member->gateway : branch.destination;
		branch.ifindex = member->ifindex;
		branch.weight = member->weight;
		if (branch.ifindex)
			*array_push(branches->list) = branch;
	}
}

void nexthops_route_multipath(struct netlink *netlink, struct nexthops *branches,
			      const struct nexthops *nexthops, const struct nexthops *known,
			      const struct nexthops *known_nexthops)
{
	struct nexthop_object cache = { 0 };

	array_for_each(nexthop, nexthops) {
		if (nexthop->error || !nexthop->routed)
			continue;
		if (known && nexthops_find(known_nexthops, &nexthop->destination)) {
			struct nexthops earlier = nexthops_to(known, &nexthop->destination);

			array_for_each(branch, &earlier)
				*array_push(branches) = *branch;
		} else {
			struct route_branches found = { branches, .model = *nexthop };

			route_ask(netlink, nexthop, RTM_F_FIB_MATCH, route_branches_read, &found);
			route_branches_finish(netlink, &found, &cache);
		}
	}
	free(cache.members.items);
}

struct nexthops nexthops_to(const struct nexthops *branches, const struct hb_addr *destination)
{
	struct nexthops part = { addr_search(branches, destination, destination), 0 };

	while (part.items && part.items > branches->items &&
	       addr_equal(&part.items[-1].destination, destination))
		part.items--;
	while (part.items && part.items + part.count < branches->items + branches->count &&
	       addr_equal(&part.items[part.count].destination, destination))
		part.count++;
	return part;
}
