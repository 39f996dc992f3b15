/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Brings the headers of a split frame into its first buffer. No helper takes bytes off the front of
 * a later buffer, so this grows the first into the headroom, and moves the whole frame up.
 *
 * As many bytes are then left over at the end. They are cut off only once the frame is to be sent,
 * because mlx5 counts on a frame that is dropped to have all its buffers.
 */
#pragma once

#include "balancer/stages/network_start.h"

#define PULL_CHUNK 2048
#define PULL_CHUNKS 32

PERCPU_MAP(PULL_CHUNK, 1) pull_chunks SEC(".maps");

/* Gives the first buffer `more` bytes of a frame of that length. */
__noinline int frame_pull(struct xdp_md *ctx, __u32 more, __u32 length)
{
	void *chunk = array_at(&pull_chunks, 0);

	if (!chunk || bpf_xdp_adjust_head(ctx, -more))
		return false;
	for (__u32 done = 0; done < PULL_CHUNKS * PULL_CHUNK; done += PULL_CHUNK) {
		opaque(length);
		if (done >= length)
			break;
		frame_load(ctx, more + done, chunk, length - done, PULL_CHUNK);
		frame_store(ctx, done, chunk, length - done, PULL_CHUNK);
	}
	return true;
}

__noinline int stage_pull(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	if (!pkt)
		return STEP_PASS;
	if (!frame_pull(ctx, pkt->to_pull, bpf_xdp_get_buff_len(ctx)))
		return packet_drop(pkt, headroom_lacks(ctx));
	pkt->pulled = true;
	pkt->to_pull = 0;
	pkt->kept_tags = 0;
	pkt->tags = pkt->tags ?: vlan_strip_any(ctx);
	return STEP_NEXT;
}

/* For a frame that was pulled, and is ready to be sent. */
__noinline int stage_trim(struct xdp_md *ctx)
{
	struct network_start net = { 0 };

	return network_read(ctx, &net) && frame_resize(ctx, net.offset + net.length);
}
