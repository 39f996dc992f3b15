/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Sums a part of the frame, which need not be in its first buffer. */
#pragma once

#include "balancer/frame.h"

#define SUM_PIECE 32
#define SUM_PIECES 32
#define SUM_BLOCK (SUM_PIECES * SUM_PIECE)
#define SUM_BLOCKS 64

/* Of at most SUM_BLOCK bytes. */
__noinline int frame_sum_block(struct xdp_md *ctx, __u32 offset, __u32 size)
{
	__u32 sum = 0;

#pragma nounroll
	for (__u32 done = 0; done < SUM_BLOCK; done += SUM_PIECE) {
		__u16 piece[SUM_PIECE / 2] __attribute__((aligned(8))) = { 0 };

		opaque(size);
		if (done >= size)
			break;
		if (frame_load(ctx, offset + done, piece, size - done, sizeof(piece)))
			sum += checksum_sum(piece, sizeof(piece));
	}
	return sum;
}

static __always_inline __u16 frame_sum(struct xdp_md *ctx, __u32 offset, __u32 size)
{
	__u32 sum = 0;

#pragma nounroll
	for (__u32 done = 0; done < SUM_BLOCKS * SUM_BLOCK; done += SUM_BLOCK) {
		opaque(size);
		if (done >= size)
			break;
		sum += frame_sum_block(ctx, offset + done, size - done);
	}
	return ~checksum_finish(sum);
}
