/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * VLAN tags. A frame loses them while it is being dealt with, so all else knows one layout. Up to
 * two are kept in 64 bits, as they lie in the frame.
 */
#pragma once

#include "balancer/frame.h"
#include "balancer/service_lookup.h"

#define VLAN_HLEN 4
#define MACS_SIZE (2 * ETH_ALEN)

struct macs {
	__u32 word[3];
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
	return (__u64)(tags >> 16 ? vlan_expand_one(tags >> 16) : 0) << 32 | vlan_expand_one(tags);
}

/* A tag of id 0 only gives a priority. */
static __always_inline __u32 vlan_condense_one(__u32 bytes)
{
	__u32 id = bpf_ntohs(bytes >> 16) & HB_TAG_ID;

	return id && (__be16)bytes == bpf_htons(ETH_P_8021AD) ? id | HB_TAG_8021AD : id;
}

static __always_inline __u32 vlan_condense(__u64 bytes)
{
	return vlan_condense_one(bytes >> 32) << 16 | vlan_condense_one(bytes);
}

static __always_inline bool vlan_push(struct xdp_md *ctx, __u64 bytes)
{
	__u32 count = bytes >> 32 ? 2 : 1;
	struct macs macs;
	void *frame;

	if (bpf_xdp_adjust_head(ctx, -(count * VLAN_HLEN)))
		return false;
	frame = frame_holding(ctx, MACS_SIZE + 2 * VLAN_HLEN);
	if (!frame)
		return false;
	if (count == 1) {
		macs = *(struct macs *)(frame + VLAN_HLEN);
		*(__u32 *)(frame + MACS_SIZE) = bytes;
	} else {
		macs = *(struct macs *)(frame + 2 * VLAN_HLEN);
		*(__u64 *)(frame + MACS_SIZE) = bytes;
	}
	*(struct macs *)frame = macs;
	return true;
}

/* Takes `count` tags off, and gives them; or 0 if it cannot. */
static __always_inline __u64 vlan_pop(struct xdp_md *ctx, __u32 count)
{
	struct macs *start = frame_holding(ctx, MACS_SIZE + 2 * VLAN_HLEN);
	struct macs macs;
	__u64 bytes;

	if (!start)
		return 0;
	macs = *start;
	bytes = count == 1 ? *(const __u32 *)(start + 1) : *(const __u64 *)(start + 1);
	if (bpf_xdp_adjust_head(ctx, count * VLAN_HLEN))
		return 0;
	start = frame_holding(ctx, MACS_SIZE);
	if (start)
		*start = macs;
	return bytes;
}

/*
 * Takes the tags off a frame that may be the balancer's business, and gives them. Else it gives 0.
 */
__noinline __u64 vlan_strip(struct xdp_md *ctx)
{
	void *frame = frame_holding(ctx, ETH_HLEN + 2 * VLAN_HLEN);
	__be16 *type = frame + MACS_SIZE + VLAN_HLEN;
	struct hb_vip_match match;
	__u32 count = 1;

	if (!frame)
		return 0;
	if (vlan_is_type(*type)) {
		type += VLAN_HLEN / sizeof(*type);
		count++;
	}
	return frame_classify(&match, type, frame_end(ctx)) == FRAME_OTHER ? 0
									   : vlan_pop(ctx, count);
}

/* The same for a frame that may have no tags, which then pays for no call. */
static __always_inline __u64 vlan_strip_any(struct xdp_md *ctx)
{
	const struct ethhdr *eth = frame_holding(ctx, ETH_HLEN);

	return eth && unlikely(vlan_is_type(frame_type(eth))) ? vlan_strip(ctx) : 0;
}
