/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* VLAN tags. A frame loses them while it is being dealt with, so all else knows one layout. */
#pragma once

#include "balancer/frame.h"

#define VLAN_HLEN 4
#define MACS_SIZE (2 * ETH_ALEN)

struct macs {
	__u32 word[3];
};

/* Up to two, as they lie in the frame. */
struct vlan_tags {
	__u64 bytes;
	__u32 count;
};

static __always_inline bool vlan_is_type(__be16 type)
{
	return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD);
}

static __always_inline __u32 vlan_expand_one(__u16 tag)
{
	return (__u32)bpf_htons(tag & HB_TAG_ID) << 16 |
	       (tag & HB_TAG_8021AD ? bpf_htons(ETH_P_8021AD) : bpf_htons(ETH_P_8021Q));
}

/* From the form of struct hb_path to that of the wire. */
static __always_inline __u64 vlan_expand(__u32 tags)
{
	return (__u64)vlan_expand_one(tags >> 16) << 32 | vlan_expand_one(tags);
}

/* A tag of id 0 only gives a priority. */
static __always_inline __u32 vlan_condense_one(__u32 bytes)
{
	__u32 id = bpf_ntohs(bytes >> 16) & HB_TAG_ID;

	return id && (__be16)bytes == bpf_htons(ETH_P_8021AD) ? id | HB_TAG_8021AD : id;
}

static __always_inline __u32 vlan_condense(const struct vlan_tags *tags)
{
	return vlan_condense_one(tags->bytes >> 32) << 16 | vlan_condense_one(tags->bytes);
}

/* Returns 0 on success. */
__noinline int vlan_push(struct xdp_md *ctx, __u64 bytes, __u32 count)
{
	struct macs macs;
	void *frame;

	if (bpf_xdp_adjust_head(ctx, -(count * VLAN_HLEN)))
		return -1;
	frame = frame_holding(ctx, MACS_SIZE + 2 * VLAN_HLEN);
	if (!frame)
		return -1;
	if (count == 1) {
		macs = *(struct macs *)(frame + VLAN_HLEN);
		*(__u32 *)(frame + MACS_SIZE) = bytes;
	} else {
		macs = *(struct macs *)(frame + 2 * VLAN_HLEN);
		*(__u64 *)(frame + MACS_SIZE) = bytes;
	}
	*(struct macs *)frame = macs;
	return 0;
}

/* Takes `count` tags off, and keeps them in `tags`. */
static __always_inline bool vlan_pop(struct xdp_md *ctx, __u32 count, struct vlan_tags *tags)
{
	struct macs *start = frame_holding(ctx, MACS_SIZE + 2 * VLAN_HLEN);
	struct macs macs;
	__u64 bytes;

	if (!start)
		return false;
	macs = *start;
	bytes = count == 1 ? *(const __u32 *)(start + 1) : *(const __u64 *)(start + 1);
	if (bpf_xdp_adjust_head(ctx, count * VLAN_HLEN))
		return false;
	*tags = (struct vlan_tags){ bytes, count };
	start = frame_holding(ctx, MACS_SIZE);
	if (start)
		*start = macs;
	return true;
}
