// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/veth_peer.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/net_namespace.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAMED "/run/netns/"

static void number_read(const struct nlmsghdr *message, void *number)
{
	const struct nlattr *attributes[NETNSA_MAX + 1];

	netlink_attributes(message, sizeof(struct rtgenmsg), attributes, NETNSA_MAX);
	*(int *)number = (int)netlink_u32(attributes[NETNSA_NSID]);
}

/* As this namespace numbers it, or -1. */
static int namespace_number(struct netlink *netlink, int fd)
{
	int number = -1;

	mnl_attr_put_u32(netlink_begin(netlink, RTM_GETNSID, 0, sizeof(struct rtgenmsg)), NETNSA_FD,
			 fd);
	netlink_finish(netlink, number_read, &number);
	return number;
}

static bool peer_read(uint32_t ifindex, struct veth_peer *peer)
{
	struct links links = { 0 };
	const struct link *link = NULL;
	struct error ignored;
	struct netlink *netlink = netlink_open(&ignored);

	if (netlink && !links_read(netlink, &links, &ignored) &&
	    (link = links_find_index(&links, ifindex))) {
		peer->link = *link;
		peer->offloads = offloads_read(link->name);
	}
	free(links.items);
	netlink_close(netlink);
	return link;
}

static bool peer_visit(int namespace, uint32_t ifindex, struct veth_peer *peer)
{
	int home = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
	bool found = false;

	if (home < 0)
		return false;
	if (!setns(namespace, CLONE_NEWNET)) {
		found = peer_read(ifindex, peer);
		if (setns(home, CLONE_NEWNET))
			abort();
	}
	close(home);
	return found;
}

bool veth_peer_find(struct netlink *netlink, const struct link *veth, struct veth_peer *peer)
{
	glob_t paths = { 0 };
	bool found = false;

	*peer = (struct veth_peer){ 0 };
	if (veth->parent_namespace < 0)
		return peer_read(veth->parent, peer);
	glob("{" NAMED "*,/proc/[0-9]*/ns/net}", GLOB_BRACE, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc && !found; i++) {
		const char *path = paths.gl_pathv[i];
		bool named = !strncmp(path, NAMED, strlen(NAMED));
		int fd = open(path, O_RDONLY | O_CLOEXEC);

		if (fd < 0)
			continue;
		found = namespace_number(netlink, fd) == veth->parent_namespace &&
			peer_visit(fd, veth->parent, peer);
		snprintf(peer->prefix, sizeof(peer->prefix),
			 named ? "ip netns exec %s " : "nsenter --net=%s ",
			 named ? path + strlen(NAMED) : path);
		close(fd);
	}
	globfree(&paths);
	return found;
}
