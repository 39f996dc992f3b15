/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The frame in hand: its bounds, and what the balancer needs to know of its IP packet. */
#pragma once

#include "maps.h"

/*
 * Volatile, or the compiler may keep the field's address in a register or narrow the load, and the
 * verifier allows neither.
 */
static __always_inline void *frame_start(const struct xdp_md *ctx)
{
	return (void *)(long)READ_ONCE(ctx->data);
}

static __always_inline void *frame_end(const struct xdp_md *ctx)
{
	return (void *)(long)READ_ONCE(ctx->data_end);
}

/* The start of the frame, if it has `size` bytes. */
static __always_inline void *frame_holding(const struct xdp_md *ctx, __u32 size)
{
	void *start = frame_start(ctx);

	__builtin_assume(start != NULL);
	return unlikely(start + size > frame_end(ctx)) ? NULL : start;
}

/* Whether an IP packet of that length is all there. Only jumbo frames pay for the call. */
static __always_inline bool frame_has_packet(struct xdp_md *ctx, __u32 length)
{
	__u64 size = ETH_HLEN + length;

	return likely((__u64)(frame_end(ctx) - frame_start(ctx)) >= size) ||
	       bpf_xdp_get_buff_len(ctx) >= size;
}

static __always_inline long frame_resize(struct xdp_md *ctx, __u32 size)
{
	int change = size - bpf_xdp_get_buff_len(ctx);

	return change ? bpf_xdp_adjust_tail(ctx, change) : 0;
}

/* Whether the header is the plain one, with nothing between it and the transport header. */
static __always_inline int ip_check(const void *ip, bool ipv6)
{
	const struct iphdr *ip4 = ip;
	__u8 first = *(const __u8 *)ip;

	if (ipv6)
		return likely(first >> 4 == 6) ? VERDICT_NONE : DROP(MALFORMED);
	if (unlikely(first != 0x45))
		return first > 0x45 && first <= 0x4f ? DROP(IP_OPTIONS) : DROP(MALFORMED);
	return unlikely(ip4->frag_off & bpf_htons(IP_MF | IP_OFFSET)) ? DROP(FRAGMENT)
								      : VERDICT_NONE;
}
