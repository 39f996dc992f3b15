/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The other end of a veth, which is usually in another network namespace. */
#pragma once

#include "net/links.h"
#include "net/ethtool.h"

struct veth_peer {
	struct link link;
	uint32_t offloads; /* enum offload */
	char prefix[320]; /* what runs a command in its namespace: "ip netns exec NAME ", or "" */
};

/* False if it cannot be found. The calling thread visits the peer's namespace. */
bool veth_peer_find(struct netlink *netlink, const struct link *veth, struct veth_peer *peer);
