/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the detour's tc programs (include/detour.h) tell each other about a frame. */
#pragma once

#include <linux/pkt_cls.h>

#include "balancer/nat/maps.h"
#include "detour.h"

/* Where a frame has the MAC of the device that it leaves by, or has come in on. */
static __always_inline __u32 own_mac_offset(bool egress)
{
	return egress ? offsetof(struct ethhdr, h_source) : offsetof(struct ethhdr, h_dest);
}

/*
 * The `tc_index` of a frame that has been through the detour. Clearing it would not do, since a
 * filter may run twice. So it is good for one hook only, and not in another namespace's balancer.
 */
static __always_inline __u16 delivery_stamp(__u32 ifindex, bool egress)
{
	return (globals.nat.loop_ifindex << 8 ^ ifindex << 1 ^ egress) | 0x8000;
}
