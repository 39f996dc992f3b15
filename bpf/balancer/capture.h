/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Copies packets for `halbach capture` (include/capture_maps.h). */
#pragma once

#include "balancer/packet_ctx.h"

/* So many copies may be made at once, after a pause. */
#define CAPTURE_BURST 32

/* The frame in hand as it came, until its fate is known. */
PERCPU_MAP(sizeof(struct hb_captured), PACKET_SLOTS) frame_copies SEC(".maps");

static __always_inline bool capture_is_on(void)
{
	return unlikely(READ_ONCE(globals.capturing));
}

static __always_inline __u64 capture_size(const struct hb_captured *copy)
{
	__u64 last = (copy->length < HB_CAPTURE_SIZE ? copy->length : HB_CAPTURE_SIZE) - 1;

	opaque(last);
	return last % HB_CAPTURE_SIZE + 1;
}

/* Copies the frame before anything changes it. Returns whether it has. */
__noinline int capture_begin(struct xdp_md *ctx)
{
	struct hb_capture *capture = array_at(&hb_capture, 0);
	struct hb_captured *copy = array_at(&frame_copies, packet_slot(ctx));

	if (!capture || !copy)
		return false;
	copy->time_ns = bpf_ktime_get_ns();
	if (copy->time_ns > capture->until_ns) {
		capture->until_ns = 0;
		globals.capturing = false;
		return false;
	}
	copy->ifindex = ctx->ingress_ifindex;
	copy->length = bpf_xdp_get_buff_len(ctx);
	return !bpf_xdp_load_bytes(ctx, 0, copy->frame, capture_size(copy));
}

static __always_inline bool capture_has_client(const struct hb_capture *capture,
					       struct hb_captured *copy)
{
	bool ipv6 = capture->client.family == HB_IPV6;
	__be16 *type = (void *)copy->frame + MACS_SIZE;
	const __be32 *source;
	__u32 differs = 0;

	for (int tags = 0; tags < 2 && vlan_is_type(*type); tags++)
		type += VLAN_HLEN / sizeof(*type);
	source = ip_source(type + 1, ipv6);
	for (int i = 0; i < 4; i++)
		differs |= (source[i] ^ capture->client.word[i]) & capture->client_mask[i];
	return *type == ip_ethertype(ipv6) && !differs;
}

static __always_inline __u32 capture_fate(const struct packet_ctx *pkt, enum step step)
{
	if (step == STEP_DROP)
		return HB_FATE_DROPPED + pkt->drop;
	if (step == STEP_SLOW_PATH)
		return HB_FATE_SLOW_PATH;
	if (step == STEP_REPLY)
		return HB_FATE_ANSWERED;
	return step == STEP_PASS ? HB_FATE_PASSED : HB_FATE_FORWARDED;
}

/* Hands the copy over, if it is wanted and the rate allows. tcpdump sees the host's own traffic. */
__noinline int capture_end(const struct packet_ctx *pkt, int step)
{
	struct hb_capture *capture = array_at(&hb_capture, 0);
	struct hb_captured *copy = pkt ? array_at(&frame_copies, pkt->slot) : NULL;
	__u64 next;

	if (!capture || !copy || (step == STEP_PASS && !pkt->backend))
		return 0;
	copy->service = pkt->service & HB_LISTED_ID;
	copy->backend = pkt->backend;
	copy->fate = capture_fate(pkt, step);
	if ((capture->drops_only && step != STEP_DROP) ||
	    (capture->service && capture->service != copy->service) ||
	    (capture->client.family && !capture_has_client(capture, copy)))
		return 0;
	next = READ_ONCE(capture->next_ns);
	if (next >= copy->time_ns + CAPTURE_BURST * capture->interval_ns ||
	    !__sync_bool_compare_and_swap(&capture->next_ns, next,
					  (next > copy->time_ns ? next : copy->time_ns) +
						  capture->interval_ns) ||
	    bpf_ringbuf_output(&hb_captured, copy,
			       offsetof(struct hb_captured, frame) + capture_size(copy), 0))
		__sync_fetch_and_add(&capture->missed, 1);
	return 0;
}
