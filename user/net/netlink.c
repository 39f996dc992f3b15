// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/netlink.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define DUMP_TRIES 8

struct netlink {
	struct mnl_socket *socket;
	uint32_t sequence;
	_Alignas(struct nlmsghdr) char request[1024];
	_Alignas(struct nlmsghdr) char answer[32768];
};

struct netlink *netlink_open_bus(int bus, struct error *err)
{
	struct netlink *netlink = mem_alloc(1, sizeof(*netlink));

	netlink->socket = mnl_socket_open2(bus, SOCK_CLOEXEC);
	if (!netlink->socket || mnl_socket_bind(netlink->socket, 0, MNL_SOCKET_AUTOPID)) {
		error_format(err, "cannot open a netlink socket: %m");
		netlink_close(netlink);
		return NULL;
	}
	return netlink;
}

struct netlink *netlink_open(struct error *err)
{
	return netlink_open_bus(NETLINK_ROUTE, err);
}

void netlink_close(struct netlink *netlink)
{
	if (netlink && netlink->socket)
		mnl_socket_close(netlink->socket);
	free(netlink);
}

struct nlmsghdr *netlink_begin(struct netlink *netlink, uint16_t type, uint16_t flags, size_t size)
{
	struct nlmsghdr *message =
		mnl_nlmsg_put_header(memset(netlink->request, 0, sizeof(netlink->request)));

	message->nlmsg_type = type;
	message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	message->nlmsg_seq = ++netlink->sequence;
	mnl_nlmsg_put_extra_header(message, size);
	return message;
}

/* An acknowledgement, an error and the end of a dump all begin with the negated errno. */
static int netlink_verdict(const struct nlmsghdr *message, bool interrupted)
{
	int code = *(const int *)mnl_nlmsg_get_payload(message);

	errno = code < 0 ? -code : EAGAIN;
	return code < 0 || interrupted ? -1 : 0;
}

int netlink_finish(struct netlink *netlink, netlink_reader reader, void *context)
{
	const struct nlmsghdr *message = (const void *)netlink->request;
	bool interrupted = false;

	if (mnl_socket_sendto(netlink->socket, message, message->nlmsg_len) < 0)
		return -1;
	/* Not mnl_cb_run: it gives up in the middle of a dump that a change interrupts. */
	for (;;) {
		int left = (int)mnl_socket_recvfrom(netlink->socket, netlink->answer,
						    sizeof(netlink->answer));

		if (left < 0)
			return -1;
		for (message = (const void *)netlink->answer; mnl_nlmsg_ok(message, left);
		     message = mnl_nlmsg_next(message, &left)) {
			if (message->nlmsg_seq != netlink->sequence)
				continue;
			interrupted |= message->nlmsg_flags & NLM_F_DUMP_INTR;
			if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE)
				return netlink_verdict(message, interrupted);
			if (reader)
				reader(message, context);
		}
	}
}

void netlink_set_strict(struct netlink *netlink, bool strict)
{
	mnl_socket_setsockopt(netlink->socket, NETLINK_GET_STRICT_CHK, &(int){ strict },
			      sizeof(int));
}

int netlink_dump(struct netlink *netlink, uint16_t type, size_t size, netlink_reader reader,
		 void *context, size_t *count)
{
	for (int try = 0; try < DUMP_TRIES; try++) {
		*count = 0;
		netlink_begin(netlink, type, NLM_F_DUMP, size);
		if (!netlink_finish(netlink, reader, context))
			return 0;
	}
	return -1;
}

void netlink_sort(const char *start, const char *end, const struct nlattr **table, uint16_t max)
{
	for (size_t type = 0; type <= max; type++)
		table[type] = NULL;
	for (const struct nlattr *at = (const void *)start;
	     mnl_attr_ok(at, (int)(end - (const char *)at)); at = mnl_attr_next(at))
		if (mnl_attr_get_type(at) <= max)
			table[mnl_attr_get_type(at)] = at;
}

void netlink_attributes(const struct nlmsghdr *message, size_t header_size,
			const struct nlattr **table, uint16_t max)
{
	netlink_sort(mnl_nlmsg_get_payload_offset(message, header_size),
		     mnl_nlmsg_get_payload_tail(message), table, max);
}

void netlink_nested(const struct nlattr *nest, const struct nlattr **table, uint16_t max)
{
	const char *start = nest ? mnl_attr_get_payload(nest) : "";

	netlink_sort(start, start + (nest ? mnl_attr_get_payload_len(nest) : 0), table, max);
}
