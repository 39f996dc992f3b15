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
			     RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE | RTMGRP_IPV4_RULE,
	};
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);

	if (fd >= 0 && !bind(fd, (struct sockaddr *)&groups, sizeof(groups)))
		return fd;
	error_format(err, "cannot listen for network changes: %m");
	if (fd >= 0)
		close(fd);
	return -1;
}

void monitor_drain(int fd)
{
	char ignored;

	/* ENOBUFS means that events were lost, which is as good as one more. */
	for (int i = 0; i < DRAINED_AT_ONCE; i++)
		if (recv(fd, &ignored, sizeof(ignored), 0) < 0 && errno != ENOBUFS)
			break;
}
