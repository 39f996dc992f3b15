// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/links.h"

#include <errno.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <string.h>

/* Marks the addresses that Halbach added (IFA_PROTO). */
#define ADDRESS_PROTOCOL 104
#define DUMP_TRIES 8

static void link_read_xdp(struct link *link, const struct nlattr *nest)
{
	const struct nlattr *xdp[IFLA_XDP_MAX + 1];

	netlink_nested(nest, xdp, IFLA_XDP_MAX);
	if (xdp[IFLA_XDP_DRV_PROG_ID] || xdp[IFLA_XDP_HW_PROG_ID]) {
		link->xdp_program =
			netlink_u32(xdp[IFLA_XDP_DRV_PROG_ID] ?: xdp[IFLA_XDP_HW_PROG_ID]);
		link->xdp_mode = XDP_MODE_NATIVE;
	} else if (xdp[IFLA_XDP_SKB_PROG_ID]) {
		link->xdp_program = netlink_u32(xdp[IFLA_XDP_SKB_PROG_ID]);
		link->xdp_mode = XDP_MODE_GENERIC;
	}
}

static void link_read(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[IFLA_MAX + 1];
	struct link *link = array_push((struct links *)context);

	netlink_attributes(message, sizeof(*header), attributes, IFLA_MAX);
	link->ifindex = header->ifi_index;
	link->up = header->ifi_flags & IFF_UP;
	link->ethernet = header->ifi_type == ARPHRD_ETHER && attributes[IFLA_ADDRESS];
	link->mtu = netlink_u32(attributes[IFLA_MTU]);
	snprintf(link->name, sizeof(link->name), "%s", mnl_attr_get_str(attributes[IFLA_IFNAME]));
	if (link->ethernet)
		memcpy(link->mac, mnl_attr_get_payload(attributes[IFLA_ADDRESS]), ETH_ALEN);
	link_read_xdp(link, attributes[IFLA_XDP]);
}

int links_read(struct netlink *netlink, struct links *links, struct error *err)
{
	for (int try = 0; try < DUMP_TRIES; try++) {
		links->count = 0;
		netlink_begin(netlink, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
		if (!netlink_finish(netlink, link_read, links))
			return 0;
	}
	return error_set(err, "cannot list the interfaces: %m");
}

const struct link *links_find(const struct links *links, const char *name)
{
	array_for_each(link, links)
		if (!strcmp(link->name, name))
			return link;
	return NULL;
}

const struct link *links_find_index(const struct links *links, uint32_t ifindex)
{
	array_for_each(link, links)
		if (link->ifindex == ifindex)
			return link;
	return NULL;
}

static void address_read(const struct nlmsghdr *message, void *context)
{
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[IFA_MAX + 1];
	const struct nlattr *own;

	netlink_attributes(message, sizeof(*header), attributes, IFA_MAX);
	/* On a point-to-point link, IFA_ADDRESS is the peer's. */
	own = attributes[IFA_LOCAL] ?: attributes[IFA_ADDRESS];
	if (!own || (header->ifa_family != AF_INET && header->ifa_family != AF_INET6))
		return;
	*array_push((struct addresses *)context) = (struct address){
		.addr = addr_from_bytes(header->ifa_family, mnl_attr_get_payload(own)),
		.prefix_length = header->ifa_prefixlen,
		.ifindex = header->ifa_index,
		.global = header->ifa_scope == RT_SCOPE_UNIVERSE,
		.ours = attributes[IFA_PROTO] &&
			mnl_attr_get_u8(attributes[IFA_PROTO]) == ADDRESS_PROTOCOL,
	};
}

int addresses_read(struct netlink *netlink, struct addresses *addresses, struct error *err)
{
	for (int try = 0; try < DUMP_TRIES; try++) {
		addresses->count = 0;
		netlink_begin(netlink, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
		if (!netlink_finish(netlink, address_read, addresses))
			return 0;
	}
	return error_set(err, "cannot list the host's addresses: %m");
}

static struct nlmsghdr *address_request(struct netlink *netlink, uint16_t type, uint16_t flags,
					uint32_t ifindex, const struct hb_addr *addr)
{
	struct nlmsghdr *message = netlink_begin(netlink, type, flags, sizeof(struct ifaddrmsg));
	struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);

	header->ifa_family = addr_af(addr);
	header->ifa_prefixlen = 8 * addr_size(addr);
	header->ifa_index = ifindex;
	mnl_attr_put(message, IFA_LOCAL, addr_size(addr), addr->word);
	return message;
}

int address_add(struct netlink *netlink, uint32_t ifindex, const struct hb_addr *addr,
		struct error *err)
{
	struct nlmsghdr *message =
		address_request(netlink, RTM_NEWADDR, NLM_F_CREATE | NLM_F_EXCL, ifindex, addr);

	if (addr->family == HB_IPV6)
		mnl_attr_put_u32(message, IFA_FLAGS,
				 IFA_F_NODAD | IFA_F_NOPREFIXROUTE |
					 (addr_is_ipv6_multicast(addr) ? IFA_F_MCAUTOJOIN : 0));
	mnl_attr_put_u8(message, IFA_PROTO, ADDRESS_PROTOCOL);
	/* A link that goes down loses the address but stays in the group: that is EADDRINUSE. */
	if (netlink_finish(netlink, NULL, NULL) && errno != EEXIST && errno != EADDRINUSE)
		return error_set(err, "cannot add the address %s: %m", addr_text(addr).text);
	return 0;
}

int address_remove(struct netlink *netlink, uint32_t ifindex, const struct hb_addr *addr,
		   struct error *err)
{
	address_request(netlink, RTM_DELADDR, 0, ifindex, addr);
	if (netlink_finish(netlink, NULL, NULL) && errno != EADDRNOTAVAIL && errno != ENODEV)
		return error_set(err, "cannot remove the address %s: %m", addr_text(addr).text);
	return 0;
}
