// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/announced_routes.h"

#include <errno.h>
#include <stdlib.h>

#include "util/clock.h"

#define CONVERGENCE_MS 2000

static void route_read(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[RTA_MAX + 1];

	netlink_attributes(message, sizeof(*header), attributes, RTA_MAX);
	if (header->rtm_protocol == OUR_PROTOCOL && header->rtm_type == RTN_BLACKHOLE &&
	    attributes[RTA_DST])
		*array_push((struct announced_routes *)context) = (struct announced_route){
			addr_from_bytes(header->rtm_family,
					mnl_attr_get_payload(attributes[RTA_DST])),
			netlink_u32(attributes[RTA_TABLE])
		};
}

static struct rtmsg *route_begin(struct netlink *netlink, uint16_t type, uint16_t flags, int af,
				 uint32_t table, struct nlmsghdr **message)
{
	struct rtmsg *header;

	*message = netlink_begin(netlink, type, flags, sizeof(*header));
	header = mnl_nlmsg_get_payload(*message);
	*header = (struct rtmsg){ .rtm_family = af,
				  .rtm_protocol = OUR_PROTOCOL,
				  .rtm_type = RTN_BLACKHOLE };
	if (table)
		mnl_attr_put_u32(*message, RTA_TABLE, table);
	return header;
}

int announced_routes_read(struct netlink *netlink, uint32_t table, struct announced_routes *routes,
			  struct error *err)
{
	static const int families[] = { AF_INET, AF_INET6 };
	struct nlmsghdr *message;
	int result = 0;

	/* The host may have a million other routes. */
	netlink_set_strict(netlink, true);
	for (size_t i = 0; i < ARRAY_SIZE(families) && !result; i++) {
		route_begin(netlink, RTM_GETROUTE, NLM_F_DUMP, families[i], table, &message);
		if (netlink_finish(netlink, route_read, routes) && errno != ENOENT &&
		    errno != EAGAIN)
			result = error_set(err, "cannot list the announced routes: %m");
	}
	netlink_set_strict(netlink, false);
	addr_sort(routes, address);
	return result;
}

static int route_change(struct netlink *netlink, uint16_t type, uint16_t flags,
			const struct announced_route *route)
{
	struct nlmsghdr *message;

	route_begin(netlink, type, flags, addr_af(&route->address), route->table, &message)
		->rtm_dst_len = 8 * addr_size(&route->address);
	mnl_attr_put(message, RTA_DST, addr_size(&route->address), route->address.word);
	return netlink_finish(netlink, NULL, NULL);
}

int announced_route_add(struct netlink *netlink, const struct announced_route *route,
			struct error *err)
{
	if (route_change(netlink, RTM_NEWROUTE, NLM_F_CREATE | NLM_F_EXCL, route) &&
	    errno != EEXIST)
		return error_set(err, "cannot add a route for %s to table %u: %m",
				 addr_text(&route->address).text, route->table);
	return 0;
}

int announced_route_remove(struct netlink *netlink, const struct announced_route *route,
			   struct error *err)
{
	if (route_change(netlink, RTM_DELROUTE, 0, route) && errno != ESRCH)
		return error_set(err, "cannot remove the route for %s from table %u: %m",
				 addr_text(&route->address).text, route->table);
	return 0;
}

int announced_routes_withdraw(struct netlink *netlink, uint32_t table, struct error *err)
{
	struct announced_routes routes = { 0 };
	int result = announced_routes_read(netlink, table, &routes, err);

	array_for_each(route, &routes)
		result = result ?: announced_route_remove(netlink, route, err);
	free(routes.items);
	if (!result && routes.count)
		clock_sleep_ms(CONVERGENCE_MS);
	return result ?: (int)routes.count;
}
