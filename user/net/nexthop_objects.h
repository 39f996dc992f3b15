/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `ip nexthop`. With nexthop_compat_mode=0, a route says no more than which object it uses. */
#pragma once

#include "net/netlink.h"
#include "util/addr.h"

struct nexthop_member {
	uint32_t id;
	uint32_t weight;
	uint32_t ifindex; /* 0 if it is dead */
	struct hb_addr gateway; /* with family 0 if it has none */
};

struct nexthop_object {
	uint32_t id;
	ARRAY(struct nexthop_member) members; /* only itself, unless it is a group */
};

/* Replaces what `object` holds, unless that has this id already. The caller frees the members. */
void nexthop_object_read(struct netlink *netlink, uint32_t id, struct nexthop_object *object);
