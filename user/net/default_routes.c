// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/default_routes.h"

#include <stdlib.h>

#include "net/rules.h"

struct default_route {
	uint32_t family;
	uint32_t table;
	struct nexthops nexthops;
	uint32_t object;
	bool used;
};

struct default_routes {
	struct default_route *items;
	size_t count;
};

static struct default_route *default_routes_find(const struct default_routes *routes,
						 uint32_t family, uint32_t table)
{
	array_for_each(route, routes)
		if (route->family == family && route->table == table)
			return route;
	return NULL;
}

/* Routes to one prefix come best first. */
static void default_route_read(const struct nlmsghdr *message, void *routes)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	uint32_t family = header->rtm_family == AF_INET6 ? HB_IPV6 : HB_IPV4;
	struct route_branches branches = { .model.destination.family = family };
	const struct nlattr *attributes[RTA_MAX + 1];
	struct default_route *route;

	if (header->rtm_dst_len ||
	    (header->rtm_family != AF_INET && header->rtm_family != AF_INET6))
		return;
	netlink_attributes(message, sizeof(*header), attributes, RTA_MAX);
	if (header->rtm_type == RTN_THROW ||
	    default_routes_find(routes, family, netlink_u32(attributes[RTA_TABLE])))
		return;
	route = array_push((struct default_routes *)routes);
	*route = (struct default_route){ family, .table = netlink_u32(attributes[RTA_TABLE]) };
	if (header->rtm_type != RTN_UNICAST)
		return;
	branches.list = &route->nexthops;
	branches.model.ifindex = netlink_u32(attributes[RTA_OIF]);
	route_read_gateway(&branches.model, header->rtm_family, attributes);
	if (branches.model.ifindex)
		*array_push(&route->nexthops) = branches.model;
	route_branches_read(message, &branches);
	route->object = branches.object;
}

static struct default_route *default_routes_choose(const struct default_routes *routes,
						   const struct rules *rules,
						   const struct hb_addr *source,
						   const struct link *vrf)
{
	array_for_each(rule, rules) {
		struct default_route *route = default_routes_find(
			routes, source->family, rule->table || !vrf ? rule->table : vrf->table);

		if (route && !rule->skips_default && rule_matches(rule, source))
			return route;
	}
	return NULL;
}

struct nexthops default_routes_from(struct netlink *netlink, const struct hb_addr *sources,
				    size_t count, const struct link *vrf)
{
	struct rules rules = rules_read(netlink);
	struct default_routes routes = { 0 };
	struct nexthop_object cache = { 0 };
	struct nexthops nexthops = { 0 };

	netlink_begin(netlink, RTM_GETROUTE, NLM_F_DUMP, sizeof(struct rtmsg));
	/* A dump that a change interrupts is still good for these. */
	netlink_finish(netlink, default_route_read, &routes);
	for (size_t i = 0; i < count; i++) {
		struct default_route *route =
			default_routes_choose(&routes, &rules, &sources[i], vrf);

		if (!route || route->used)
			continue;
		route->used = true;
		array_for_each(nexthop, &route->nexthops)
			*array_push(&nexthops) = *nexthop;
		route_branches_finish(
			netlink,
			&(struct route_branches){
				&nexthops, { .destination.family = route->family }, route->object },
			&cache);
	}
	array_for_each(route, &routes)
		free(route->nexthops.items);
	free(cache.members.items);
	free(routes.items);
	free(rules.items);
	return nexthops;
}
