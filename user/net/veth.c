// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/veth.h"

#include <errno.h>
#include <linux/veth.h>
#include <sys/param.h>
#include <unistd.h>

#define QUEUES_MAX 64

static void end_describe(struct nlmsghdr *message, const char *name)
{
	uint32_t queues = MIN(sysconf(_SC_NPROCESSORS_ONLN), QUEUES_MAX);

	mnl_attr_put_strz(message, IFLA_IFNAME, name);
	mnl_attr_put_u32(message, IFLA_NUM_RX_QUEUES, queues);
	mnl_attr_put_u32(message, IFLA_NUM_TX_QUEUES, queues);
}

int veth_create(struct netlink *netlink, const char *name, const char *peer, struct error *err)
{
	struct nlmsghdr *message = netlink_begin(netlink, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL,
						 sizeof(struct ifinfomsg));
	struct nlattr *nests[3];

	end_describe(message, name);
	nests[0] = mnl_attr_nest_start(message, IFLA_LINKINFO);
	mnl_attr_put_strz(message, IFLA_INFO_KIND, "veth");
	nests[1] = mnl_attr_nest_start(message, IFLA_INFO_DATA);
	nests[2] = mnl_attr_nest_start(message, VETH_INFO_PEER);
	mnl_nlmsg_put_extra_header(message, sizeof(struct ifinfomsg));
	end_describe(message, peer);
	for (size_t i = 0; i < ARRAY_SIZE(nests); i++)
		mnl_attr_nest_end(message, nests[i]);
	if (netlink_finish(netlink, NULL, NULL))
		return error_set(err, "cannot make the veth pair %s and %s: %m%s", name, peer,
				 errno == EOPNOTSUPP ? "; load the kernel's module veth" : "");
	return 0;
}

static struct nlmsghdr *end_request(struct netlink *netlink, uint16_t type, const struct link *end)
{
	struct nlmsghdr *message = netlink_begin(netlink, type, 0, sizeof(struct ifinfomsg));

	((struct ifinfomsg *)mnl_nlmsg_get_payload(message))->ifi_index = (int)end->ifindex;
	return message;
}

/* By netlink, since the daemon's unit cannot write sysctls. */
static int end_forgo_link_local(struct netlink *netlink, const struct link *end)
{
	struct nlmsghdr *message = end_request(netlink, RTM_SETLINK, end);
	struct nlattr *families = mnl_attr_nest_start(message, IFLA_AF_SPEC);
	struct nlattr *ipv6 = mnl_attr_nest_start(message, AF_INET6);

	mnl_attr_put_u8(message, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
	mnl_attr_nest_end(message, ipv6);
	mnl_attr_nest_end(message, families);
	return netlink_finish(netlink, NULL, NULL) && errno != EAFNOSUPPORT ? -1 : 0;
}

static int end_raise(struct netlink *netlink, const struct link *end, uint32_t mtu)
{
	struct nlmsghdr *message = end_request(netlink, RTM_SETLINK, end);
	struct ifinfomsg *header = mnl_nlmsg_get_payload(message);

	header->ifi_flags = IFF_UP | IFF_NOARP;
	header->ifi_change = header->ifi_flags | IFF_MULTICAST;
	mnl_attr_put_u32(message, IFLA_MTU, mtu);
	return netlink_finish(netlink, NULL, NULL);
}

int veth_raise_silent(struct netlink *netlink, const struct link *end, uint32_t mtu,
		      struct error *err)
{
	if (end->up && end->mtu == mtu)
		return 0;
	if (end_forgo_link_local(netlink, end) || end_raise(netlink, end, mtu))
		return error_set(err, "cannot bring %s up: %m", end->name);
	return 0;
}

int veth_delete(struct netlink *netlink, const struct link *end, struct error *err)
{
	end_request(netlink, RTM_DELLINK, end);
	if (netlink_finish(netlink, NULL, NULL) && errno != ENODEV)
		return error_set(err, "cannot remove %s: %m", end->name);
	return 0;
}
