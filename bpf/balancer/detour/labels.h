/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the detour's tc programs (include/detour.h) tell each other about a frame. */
#pragma once

#include <linux/pkt_cls.h>

#include "balancer/nat/marks.h"

/* Where a frame has the MAC of the device that it leaves by, or has come in on. */
static __always_inline __u32 own_mac_offset(bool egress)
{
	return egress ? offsetof(struct ethhdr, h_source) : offsetof(struct ethhdr, h_dest);
}

/* What the mark in that place says, or 0. A real MAC may begin like one, but names no device. */
static __always_inline __u32 skb_mark_read(const struct __sk_buff *skb, bool egress)
{
	struct hb_detour_mark mark;

	return bpf_skb_load_bytes(skb, own_mac_offset(egress), &mark, sizeof(mark))
		       ? 0
		       : mark_read(&mark);
}

/*
 * The `tc_index` of a frame that has been through the detour. Clearing it would not do, since a
 * filter may run twice. So it is good for one hook only, and not in another namespace's balancer.
 */
static __always_inline __u16 delivery_stamp(__u32 ifindex, bool egress)
{
	return (globals.nat.loop_ifindex << 8 ^ ifindex << 1 ^ egress) | 0x8000;
}
