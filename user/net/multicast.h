/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Membership of the multicast groups to which neighbour solicitations for VIPs are sent; without
 * it, switches and the NIC filter them out. The kernel holds it, so it outlives the daemon.
 */
#pragma once

#include "net/links.h"

/* Makes the groups that Halbach has joined on the link exactly those of these IPv6 VIPs. */
int multicast_join(struct netlink *netlink, const struct addresses *present, uint32_t ifindex,
		   const struct hb_addr *vips, size_t count, struct error *err);
