/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Marks the ECN field of a socket buffer's IP header. */
#pragma once

#include "lib/ip_parse.h"

enum ecn {
	ECN_NOT_ECT,
	ECN_ECT_1,
	ECN_ECT_0,
	ECN_CE,
	ECN_MASK = ECN_CE,
};

/* Also corrects the sum that a NIC may have taken over the whole packet. Returns 0 on success. */
static __always_inline long ip_write_ecn(struct __sk_buff *skb, __u32 offset, bool ipv6, __u8 ecn)
{
	union ip_header header;
	__u16 before;

	if (bpf_skb_load_bytes(skb, offset, &header, sizeof(header.v4)))
		return -1;
	before = header.half[0];
	if (ipv6) {
		header.byte[1] = (header.byte[1] & ~(ECN_MASK << 4)) | ecn << 4;
	} else {
		header.byte[1] = (header.byte[1] & ~ECN_MASK) | ecn;
		checksum_replace(&header.v4.check, before, header.half[0]);
	}
	return bpf_skb_store_bytes(skb, offset, &header, sizeof(header.v4), BPF_F_RECOMPUTE_CSUM);
}
