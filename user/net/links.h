/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The host's interfaces and addresses. */
#pragma once

#include <linux/if_ether.h>
#include <net/if.h>

#include "net/netlink.h"
#include "util/addr.h"

enum xdp_mode {
	XDP_MODE_AUTO,
	XDP_MODE_NATIVE,
	XDP_MODE_GENERIC,
};

struct link {
	uint32_t ifindex;
	char name[IFNAMSIZ];
	uint8_t mac[ETH_ALEN];
	uint32_t mtu;
	bool ethernet;
	bool up;
	uint32_t xdp_program; /* its id, or 0 */
	enum xdp_mode xdp_mode;
};

struct links {
	struct link *items;
	size_t count;
};

struct address {
	struct hb_addr addr;
	uint32_t prefix_length;
	uint32_t ifindex;
	bool global; /* by scope */
	bool ours; /* address_add() put it there */
};

/* In the kernel's order, in which an interface's primary IPv4 address comes first. */
struct addresses {
	struct address *items;
	size_t count;
};

/* The caller frees `items`, also after a failure. */
int links_read(struct netlink *netlink, struct links *links, struct error *err);
const struct link *links_find(const struct links *links, const char *name);
const struct link *links_find_index(const struct links *links, uint32_t ifindex);

int addresses_read(struct netlink *netlink, struct addresses *addresses, struct error *err);
/* Adds a single address, marked as ours. A multicast one joins its group. Repeating it succeeds. */
int address_add(struct netlink *netlink, uint32_t ifindex, const struct hb_addr *addr,
		struct error *err);
int address_remove(struct netlink *netlink, uint32_t ifindex, const struct hb_addr *addr,
		   struct error *err);
