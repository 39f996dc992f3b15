// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/monitor.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>
#include <unistd.h>

#define DRAINED_AT_ONCE 4096

int monitor_open(struct error *err)
{
	struct sockaddr_nl groups = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK | RTMGRP_NEIGH | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
			     RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE | RTMGRP_IPV4_RULE |
			     1U << (RTNLGRP_IPV6_RULE - 1) | 1U << (RTNLGRP_NEXTHOP - 1),
	};
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);

	if (fd >= 0 && !bind(fd, (struct sockaddr *)&groups, sizeof(groups)))
		return fd;
	error_format(err, "cannot listen for network changes: %m");
	if (fd >= 0)
		close(fd);
	return -1;
}

unsigned int monitor_drain(int fd)
{
	unsigned int changes = 0;
	struct nlmsghdr header;

	for (int i = 0; i < DRAINED_AT_ONCE; i++) {
		ssize_t size = recv(fd, &header, sizeof(header), 0);

		/* ENOBUFS means that events were lost, which may have been of any kind. */
		if (size < 0 && errno != ENOBUFS)
			return changes;
		changes |= size > 0 && (header.nlmsg_type == RTM_NEWNEIGH ||
					header.nlmsg_type == RTM_DELNEIGH)
				   ? CHANGED_NEIGHBOURS
				   : CHANGED_ROUTES;
	}
	return CHANGED_NEIGHBOURS | CHANGED_ROUTES;
}
