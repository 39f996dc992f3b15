// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/nexthop.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>

static void route_read_gateway(struct nexthop *nexthop, int af,
			       const struct nlattr *const *attributes)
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

static int route_ask(struct netlink *netlink, const struct hb_addr *destination, uint32_t flags,
		     netlink_reader reader, void *context)
{
	struct nlmsghdr *message = netlink_begin(netlink, RTM_GETROUTE, 0, sizeof(struct rtmsg));
	struct rtmsg *route = mnl_nlmsg_get_payload(message);

	route->rtm_family = addr_af(destination);
	route->rtm_dst_len = 8 * addr_size(destination);
	route->rtm_flags = flags;
	mnl_attr_put(message, RTA_DST, addr_size(destination), destination->word);
	return netlink_finish(netlink, reader, context);
}

void nexthops_route(struct netlink *netlink, struct nexthops *nexthops,
		    const struct nexthops *known)
{
	addr_sort_unique(nexthops, destination);
	array_for_each(nexthop, nexthops) {
		const struct nexthop *earlier =
			known ? nexthops_find(known, &nexthop->destination) : NULL;

		if (earlier && !earlier->error)
			*nexthop = *earlier;
		else if (route_ask(netlink, &nexthop->destination, 0, route_read, nexthop))
			nexthop->error = errno;
	}
}

const struct nexthop *nexthops_find(const struct nexthops *nexthops,
				    const struct hb_addr *destination)
{
	return addr_search(nexthops, destination, destination);
}

struct multipath_list {
	struct nexthops *branches;
	struct nexthop model;
};

static void multipath_read(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[RTA_MAX + 1];
	const struct multipath_list *list = context;
	const struct rtnexthop *next;
	int left;

	netlink_attributes(message, sizeof(*route), attributes, RTA_MAX);
	if (!attributes[RTA_MULTIPATH])
		return;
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
			*array_push(list->branches) = branch;
	}
}

void nexthops_route_multipath(struct netlink *netlink, struct nexthops *branches,
			      const struct nexthops *nexthops, const struct nexthops *known,
			      const struct nexthops *known_nexthops)
{
	array_for_each(nexthop, nexthops) {
		if (nexthop->error || !nexthop->routed)
			continue;
		if (known && nexthops_find(known_nexthops, &nexthop->destination)) {
			struct nexthops earlier = nexthops_to(known, &nexthop->destination);

			array_for_each(branch, &earlier)
				*array_push(branches) = *branch;
		} else {
			route_ask(netlink, &nexthop->destination, RTM_F_FIB_MATCH, multipath_read,
				  &(struct multipath_list){ branches, *nexthop });
		}
	}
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

/* Routes to one prefix come best first. */
static void default_route_read(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[RTA_MAX + 1];
	struct nexthops *branches = context;

	if (branches->count || route->rtm_dst_len || route->rtm_table != RT_TABLE_MAIN ||
	    route->rtm_type != RTN_UNICAST)
		return;
	netlink_attributes(message, sizeof(*route), attributes, RTA_MAX);
	if (attributes[RTA_OIF])
		route_read(message, array_push(branches));
	else
		multipath_read(message, &(struct multipath_list){ .branches = branches });
}

struct nexthops nexthops_of_default_route(struct netlink *netlink, enum hb_family family)
{
	struct rtmsg *header = mnl_nlmsg_get_payload(
		netlink_begin(netlink, RTM_GETROUTE, NLM_F_DUMP, sizeof(*header)));
	struct nexthops branches = { 0 };

	header->rtm_family = family == HB_IPV6 ? AF_INET6 : AF_INET;
	/* A dump that a change interrupts is still good for one route. */
	netlink_finish(netlink, default_route_read, &branches);
	return branches;
}
