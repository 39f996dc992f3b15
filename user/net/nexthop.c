// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/nexthop.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>

static void route_read_gateway(struct hop *hop, int af, const struct nlattr *const *attributes)
{
	hop->routed = attributes[RTA_GATEWAY] || attributes[RTA_VIA];
	hop->via = hop->destination;
	if (attributes[RTA_GATEWAY])
		hop->via = addr_from_bytes(af, mnl_attr_get_payload(attributes[RTA_GATEWAY]));
	/* An IPv4 route with an IPv6 gateway. */
	if (attributes[RTA_VIA]) {
		const struct rtvia *via = mnl_attr_get_payload(attributes[RTA_VIA]);

		hop->via = addr_from_bytes(via->rtvia_family, via->rtvia_addr);
	}
}

static void route_read(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[RTA_MAX + 1];
	const struct nlattr *metrics[RTAX_MAX + 1];
	struct hop *hop = context;

	netlink_attributes(message, sizeof(*route), attributes, RTA_MAX);
	netlink_nested(attributes[RTA_METRICS], metrics, RTAX_MAX);
	hop->local = route->rtm_type == RTN_LOCAL;
	if (!hop->local && route->rtm_type != RTN_UNICAST)
		hop->error = ENETUNREACH;
	hop->ifindex = netlink_u32(attributes[RTA_OIF]);
	hop->mtu = netlink_u32(metrics[RTAX_MTU]);
	hop->mtu_learnt =
		hop->mtu && attributes[RTA_CACHEINFO] &&
		((const struct rta_cacheinfo *)mnl_attr_get_payload(attributes[RTA_CACHEINFO]))
			->rta_expires;
	route_read_gateway(hop, route->rtm_family, attributes);
	if (attributes[RTA_PREFSRC])
		hop->source = addr_from_bytes(route->rtm_family,
					      mnl_attr_get_payload(attributes[RTA_PREFSRC]));
	if (hop->source.family == HB_IPV6 &&
	    (IN6_IS_ADDR_LINKLOCAL(hop->source.word) || IN6_IS_ADDR_LOOPBACK(hop->source.word)))
		hop->source = (struct hb_addr){ 0 };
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

void hops_route(struct netlink *netlink, struct hops *hops, const struct hops *known)
{
	array_sort_unique(hops, addr_order);
	array_for_each(hop, hops) {
		const struct hop *earlier = known ? hops_find(known, &hop->destination) : NULL;

		if (earlier && !earlier->error)
			*hop = *earlier;
		else if (route_ask(netlink, &hop->destination, 0, route_read, hop))
			hop->error = errno;
	}
}

const struct hop *hops_find(const struct hops *hops, const struct hb_addr *destination)
{
	return array_search(hops, destination, addr_order);
}

struct way_list {
	struct hops *ways;
	struct hop model;
};

static void ways_read(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[RTA_MAX + 1];
	const struct way_list *list = context;
	const struct rtnexthop *next;
	int left;

	netlink_attributes(message, sizeof(*route), attributes, RTA_MAX);
	if (!attributes[RTA_MULTIPATH])
		return;
	next = mnl_attr_get_payload(attributes[RTA_MULTIPATH]);
	left = mnl_attr_get_payload_len(attributes[RTA_MULTIPATH]);
	for (; RTNH_OK(next, left); left -= RTNH_ALIGN(next->rtnh_len), next = RTNH_NEXT(next)) {
		struct hop way = list->model;

		netlink_sort((const char *)RTNH_DATA(next), (const char *)next + next->rtnh_len,
			     attributes, RTA_MAX);
		route_read_gateway(&way, route->rtm_family, attributes);
		way.ifindex = next->rtnh_ifindex;
		way.weight = next->rtnh_hops + 1;
		if (!(next->rtnh_flags & (RTNH_F_DEAD | RTNH_F_LINKDOWN)))
			*array_push(list->ways) = way;
	}
}

void hops_route_ways(struct netlink *netlink, struct hops *ways, const struct hops *hops,
		     const struct hops *known, const struct hops *known_hops)
{
	array_for_each(hop, hops) {
		if (hop->error || !hop->routed)
			continue;
		if (known && hops_find(known_hops, &hop->destination)) {
			struct hops earlier = hops_ways_to(known, &hop->destination);

			array_for_each(way, &earlier)
				*array_push(ways) = *way;
		} else {
			route_ask(netlink, &hop->destination, RTM_F_FIB_MATCH, ways_read,
				  &(struct way_list){ ways, *hop });
		}
	}
}

struct hops hops_ways_to(const struct hops *ways, const struct hb_addr *destination)
{
	struct hops part = { array_search(ways, destination, addr_order), 0 };

	while (part.items && part.items > ways->items && !addr_order(part.items - 1, destination))
		part.items--;
	while (part.items && part.items + part.count < ways->items + ways->count &&
	       !addr_order(part.items + part.count, destination))
		part.count++;
	return part;
}

/* Routes to one prefix come best first. */
static void default_route_read(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[RTA_MAX + 1];
	struct hops *ways = context;

	if (ways->count || route->rtm_dst_len || route->rtm_table != RT_TABLE_MAIN ||
	    route->rtm_type != RTN_UNICAST)
		return;
	netlink_attributes(message, sizeof(*route), attributes, RTA_MAX);
	if (attributes[RTA_OIF])
		route_read(message, array_push(ways));
	else
		ways_read(message, &(struct way_list){ .ways = ways });
}

struct hops hops_of_default_route(struct netlink *netlink, enum hb_family family)
{
	struct rtmsg *header = mnl_nlmsg_get_payload(
		netlink_begin(netlink, RTM_GETROUTE, NLM_F_DUMP, sizeof(*header)));
	struct hops ways = { 0 };

	header->rtm_family = family == HB_IPV6 ? AF_INET6 : AF_INET;
	/* A dump that a change interrupts is still good for one route. */
	netlink_finish(netlink, default_route_read, &ways);
	return ways;
}
