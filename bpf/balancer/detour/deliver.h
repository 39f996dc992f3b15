/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Takes a frame that comes out of the detour to the device that its mark names. */
#pragma once

#include "balancer/detour/labels.h"

/* TC_ACT_UNSPEC if that MAC is no mark. */
static __always_inline int deliver_by_mark(struct __sk_buff *skb, bool egress)
{
	const __u32 ifindex = skb_mark_read(skb, egress);
	const struct hb_detour_device *device = ifindex ? array_at(&hb_detours, ifindex) : NULL;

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
