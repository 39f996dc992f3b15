/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A tc program is attached twice where the kernel has tcx (user/dataplane/tc/filter.h), and so may
 * meet a packet twice.
 */
#pragma once

#include "lib/packet.h"

#define TC_ONCE_WORD 4

/* Marks the packet, in scratch space that lasts from one of a device's tc programs to the next. */
static __always_inline bool tc_is_first_visit(struct __sk_buff *skb, __u32 magic)
{
	__u32 mark = magic ^ skb->ifindex;

	if (skb->cb[TC_ONCE_WORD] == mark)
		return false;
	skb->cb[TC_ONCE_WORD] = mark;
	return true;
}

/* For a packet that leaves. Over a veth the mark would reach a device that may have this index. */
static __always_inline void tc_forget_visit(struct __sk_buff *skb)
{
	skb->cb[TC_ONCE_WORD] = 0;
}
