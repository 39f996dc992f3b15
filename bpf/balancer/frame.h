/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The frame in hand: its bounds, and reading from it. */
#pragma once

#include "layout.h"
#include "lib/packet.h"
#include "slow_path_maps.h"

#define FRAME_DIRECT_MAX 4096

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
	if (likely(start + size <= frame_end(ctx)))
		return start;
	/*
	 * Keeps this a branch. As a select it may be tested twice, which the verifier cannot
	 * follow.
	 */
	asm volatile("");
	return NULL;
}

/* Copies from any buffer of the frame, with no call if it is the first. `size` is a constant. */
static __always_inline bool frame_read(struct xdp_md *ctx, __u16 offset, void *to, __u32 size)
{
	/* The verifier trusts a bounds check only well below 64 KiB from the start. */
	const void *from = frame_start(ctx) + offset % FRAME_DIRECT_MAX;

	opaque(from);
	if (unlikely(offset >= FRAME_DIRECT_MAX || from + size > frame_end(ctx)))
		return !bpf_xdp_load_bytes(ctx, offset, to, size);
	header_copy(to, from, size);
	return true;
}

/*
 * `size`, which is not 0, or `room` if that is less. That is a constant power of two. There is no
 * branch, since in a loop the verifier of Linux 6.1 would follow each to the end.
 */
static __always_inline __u64 size_within(__u32 size, __u32 room)
{
	__s64 excess = (__s64)size - room;
	__s64 fits = excess >> 63;
	__u64 last;

	opaque(fits);
	last = room - 1 + (excess & fits);
	/* The verifier must see the bounds on the very register that is passed. */
	opaque(last);
	return last % room + 1;
}

/* These two copy as much of `size` as there is room for, from or to any buffer of the frame. */
static __always_inline bool frame_load(struct xdp_md *ctx, __u32 offset, void *to, __u32 size,
				       __u32 room)
{
	return !bpf_xdp_load_bytes(ctx, offset, to, size_within(size, room));
}

static __always_inline bool frame_store(struct xdp_md *ctx, __u32 offset, void *from, __u32 size,
					__u32 room)
{
	return !bpf_xdp_store_bytes(ctx, offset, from, size_within(size, room));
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

/* As a member of a packed structure it would be read byte by byte. */
static __always_inline __be16 frame_type(const struct ethhdr *eth)
{
	return ((const __be16 *)(eth + 1))[-1];
}

/* What the daemon put in front of a frame that it is sending through again, or null. */
static __always_inline struct hb_replay *frame_replay(const struct xdp_md *ctx)
{
	struct hb_replay *replay = (void *)(long)READ_ONCE(ctx->data_meta);

	return likely((void *)(replay + 1) > frame_start(ctx)) || replay->magic != HB_MAGIC
		       ? NULL
		       : replay;
}
