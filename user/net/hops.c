// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/hops.h"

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
	route_read_gateway(hop, route->rtm_family, attributes);
	if (attributes[RTA_PREFSRC])
		hop->source = addr_from_bytes(route->rtm_family,
					      mnl_attr_get_payload(attributes[RTA_PREFSRC]));
	if (hop->source.family == HB_IPV6 &&
	    (IN6_IS_ADDR_LINKLOCAL(hop->source.word) || IN6_IS_ADDR_LOOPBACK(hop->source.word)))
		hop->source = (struct hb_addr){ 0 };
}

static void hop_route(struct netlink *netlink, struct hop *hop)
{
	struct nlmsghdr *message = netlink_begin(netlink, RTM_GETROUTE, 0, sizeof(struct rtmsg));
	struct rtmsg *route = mnl_nlmsg_get_payload(message);

	route->rtm_family = addr_af(&hop->destination);
	route->rtm_dst_len = 8 * addr_size(&hop->destination);
	mnl_attr_put(message, RTA_DST, addr_size(&hop->destination), hop->destination.word);
	if (netlink_finish(netlink, route_read, hop))
		hop->error = errno;
}

void hops_route(struct netlink *netlink, struct hops *hops, const struct hops *known)
{
	array_sort_unique(hops, addr_order);
	array_for_each(hop, hops) {
		const struct hop *earlier = known ? hops_find(known, &hop->destination) : NULL;

		if (earlier && !earlier->error)
			*hop = *earlier;
		else
			hop_route(netlink, hop);
	}
}

const struct hop *hops_find(const struct hops *hops, const struct hb_addr *destination)
{
	return array_search(hops, destination, addr_order);
}
