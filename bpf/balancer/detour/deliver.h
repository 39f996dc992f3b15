/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Takes a frame that comes out of the detour to the device that its mark names. */
#pragma once

#include "balancer/detour/stamp.h"

/* TC_ACT_UNSPEC if that MAC is no mark. A real one may begin like a mark, but names no device. */
static __always_inline int deliver_by_mark(struct __sk_buff *skb, bool egress)
{
	const struct hb_detour_device *device;
	struct hb_detour_mark mark;
	__u32 ifindex;

	if (bpf_skb_load_bytes(skb, own_mac_offset(egress), &mark, sizeof(mark)) ||
	    mark.magic != HB_DETOUR_MAGIC)
		return TC_ACT_UNSPEC;
	ifindex = mark.ifindex;
	device = bpf_map_lookup_elem(&hb_detours, &ifindex);
	if (!device || bpf_skb_store_bytes(skb, own_mac_offset(egress), device->mac, ETH_ALEN, 0))
		return TC_ACT_UNSPEC;
	skb->tc_index = delivery_stamp(ifindex, egress);
	return bpf_redirect(ifindex, egress ? 0 : BPF_F_INGRESS);
}

static __always_inline int detour_deliver(struct __sk_buff *skb)
{
	int action = deliver_by_mark(skb, true);

	if (action == TC_ACT_UNSPEC)
		action = deliver_by_mark(skb, false);
	return action == TC_ACT_UNSPEC ? TC_ACT_SHOT : action;
}
