// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/listeners.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "net/netlink.h"

struct listener_dump {
	struct listeners *listeners;
	uint8_t protocol;
};

static void listener_read(const struct nlmsghdr *message, void *context)
{
	const struct inet_diag_msg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[INET_DIAG_MAX + 1];
	const struct listener_dump *dump = context;
	const __be32 *words = header->id.idiag_src;
	bool mapped = header->idiag_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(words);

	netlink_attributes(message, sizeof(*header), attributes, INET_DIAG_MAX);
	*array_push(dump->listeners) =
		(struct listener){ mapped ? addr_from_bytes(AF_INET, words + 3)
					  : addr_from_bytes(header->idiag_family, words),
				   ntohs(header->id.idiag_sport), dump->protocol,
				   attributes[INET_DIAG_SKV6ONLY] &&
					   mnl_attr_get_u8(attributes[INET_DIAG_SKV6ONLY]) };
}

int listeners_read(struct listeners *listeners, uint8_t protocol, struct error *err)
{
	static const uint8_t families[] = { AF_INET, AF_INET6 };
	struct netlink *netlink = netlink_open_bus(NETLINK_SOCK_DIAG, err);
	int result = netlink ? 0 : -1;

	for (size_t i = 0; i < ARRAY_SIZE(families) && !result; i++) {
		struct inet_diag_req_v2 *request = mnl_nlmsg_get_payload(
			netlink_begin(netlink, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, sizeof(*request)));

		request->sdiag_family = families[i];
		request->sdiag_protocol = protocol;
		request->idiag_states = 1U << (protocol == IPPROTO_TCP ? TCP_LISTEN : TCP_CLOSE);
		if (netlink_finish(netlink, listener_read,
				   &(struct listener_dump){ listeners, protocol }))
			result = error_set(err, "cannot list the host's sockets: %m");
	}
	netlink_close(netlink);
	return result;
}

bool listener_takes(const struct listener *listener, const struct hb_addr *address)
{
	const struct hb_addr any = { .family = listener->address.family };

	if (!addr_equal(&listener->address, &any))
		return addr_equal(&listener->address, address);
	return any.family == address->family || (any.family == HB_IPV6 && !listener->ipv6_only);
}
