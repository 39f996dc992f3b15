/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Veth pairs with both ends in this network namespace. */
#pragma once

#include "net/links.h"

/* Both ends are down, and have a queue for each CPU. */
int veth_create(struct netlink *netlink, const char *name, const char *peer, struct error *err);
/* Brings an end up with that MTU, so that the stack itself sends nothing by it. */
int veth_raise_silent(struct netlink *netlink, const struct link *end, uint32_t mtu,
		      struct error *err);
/* The other end goes too. */
int veth_delete(struct netlink *netlink, const struct link *end, struct error *err);
