/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The default routes by which a backend's replies leave. */
#pragma once

#include "net/nexthop.h"

/*
 * The next hops of those that the routing rules choose for any of the sources, each with only the
 * family of its destination. `vrf` may be null. The caller frees them.
 */
struct nexthops default_routes_from(struct netlink *netlink, const struct hb_addr *sources,
				    size_t count, const struct link *vrf);
