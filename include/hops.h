/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Second chance. A packet carries further backends to try, as GUE's private data, and a receiver
 * that does not own its connection passes it on. For IPv4 backends the format is that of GitHub's
 * GLB.
 */
#pragma once

#include "hash.h"

/* As many IPv6 addresses as GUE's length field has room for. */
#define HB_HOPS_MAX 7

enum hb_hops_type {
	HB_HOPS_IPV4,
	HB_HOPS_IPV6,
};

/* `count` addresses follow. */
struct hb_hops {
	__be16 type; /* enum hb_hops_type */
	__u8 next;
	__u8 count;
};

HB_INLINE __u32 hb_hops_size(__u32 count, bool ipv6)
{
	return sizeof(struct hb_hops) + count * (ipv6 ? 16 : 4);
}

/* For each slot of such a service's table: the slot's own backend, then its hops, then zeros. */
#define HB_HOP_LIST_SIZE (1 + HB_HOPS_MAX)

struct hb_hop_list {
	__u16 backends[HB_HOP_LIST_SIZE];
};

/* Where a slot's list is, counted in backend ids. Lists follow the slots; none spans two chunks. */
HB_INLINE __u32 hb_hop_list_index(__u32 size, __u32 slot)
{
	return ((size + HB_HOP_LIST_SIZE - 1) / HB_HOP_LIST_SIZE + slot) * HB_HOP_LIST_SIZE;
}
