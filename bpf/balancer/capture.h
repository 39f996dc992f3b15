/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Copies packets for `halbach capture` (include/capture_maps.h). */
#pragma once

#include "balancer/packet_ctx.h"

/* After a pause, so many copies may be made at once, or a second's if that is more. */
#define CAPTURE_BURST 32
#define NS_PER_SECOND 1000000000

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

static __always_inline bool capture_has_source(const struct hb_capture *capture,
					       const __be32 *source, bool ipv6)
{
	__u32 differs = capture->client.family ^ (ipv6 ? HB_IPV6 : HB_IPV4);

	for (int i = 0; i < (ipv6 ? 4 : 1); i++)
		differs |= (source[i] ^ capture->client.word[i]) & capture->client_mask[i];
	return !differs;
}

/* Whether a capture is on whose filters keep such a packet. `service` is 0 if it has none. */
static __always_inline bool capture_wants(__u32 service, const __be32 *source, bool ipv6,
					  bool dropped)
{
	const struct hb_capture *capture;

	if (!capture_is_on() || !(capture = array_at(&hb_capture, 0)))
		return false;
	return (dropped || !capture->drops_only) &&
	       (!capture->service || capture->service == (service & HB_LISTED_ID)) &&
	       (!capture->client.family || capture_has_source(capture, source, ipv6));
}

/* Copies the frame with the `tags` that have been taken off it. Returns whether it has. */
__noinline int capture_copy(struct xdp_md *ctx, __u64 tags)
{
	struct hb_capture *capture = array_at(&hb_capture, 0);
	struct hb_captured *copy = array_at(&frame_copies, packet_slot(ctx));
	bool copied;

	if (!capture || !copy)
		return false;
	copy->time_ns = bpf_ktime_get_ns();
	if (copy->time_ns > capture->until_ns) {
		capture->until_ns = 0;
		globals.capturing = false;
		return false;
	}
	if (tags && !vlan_push(ctx, tags))
		return false;
	copy->ifindex = ctx->ingress_ifindex;
	copy->length = bpf_xdp_get_buff_len(ctx);
	copied = !bpf_xdp_load_bytes(ctx, 0, copy->frame, capture_size(copy));
	if (tags)
		vlan_pop(ctx, tags >> 32 ? 2 : 1);
	return copied;
}

/*
 * Copies the frame before anything changes it, unless the fast path has found its `service` and the
 * filters could keep it only as a drop. That can be copied afterwards.
 */
__noinline int capture_begin(struct xdp_md *ctx, __u64 tags, __u32 service)
{
	struct ethhdr *eth = frame_holding(ctx, ETH_HLEN + offsetof(struct ipv6hdr, daddr));

	if (service && eth &&
	    !(frame_type(eth) == ip_ethertype(true)
		      ? capture_wants(service, ip_source(eth + 1, true), true, false)
		      : capture_wants(service, ip_source(eth + 1, false), false, false)))
		return false;
	return capture_copy(ctx, tags);
}

static __always_inline bool capture_has_client(const struct hb_capture *capture,
					       const struct packet_ctx *pkt,
					       struct hb_captured *copy)
{
	__be16 *type = (void *)copy->frame + MACS_SIZE;

	if (pkt->is_reply)
		return capture_has_source(capture, pkt->client.word, pkt->client.family == HB_IPV6);
	for (int tags = 0; tags < 2 && vlan_is_type(*type); tags++)
		type += VLAN_HLEN / sizeof(*type);
	if (*type == ip_ethertype(true))
		return capture_has_source(capture, ip_source(type + 1, true), true);
	return *type == ip_ethertype(false) &&
	       capture_has_source(capture, ip_source(type + 1, false), false);
}

static __always_inline __u32 capture_fate(const struct packet_ctx *pkt, enum step step)
{
	if (step_drops(step))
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
	__u64 ahead;
	__u64 next;

	if (!capture || !copy || (step == STEP_PASS && !pkt->backend))
		return 0;
	copy->service = pkt->service & HB_LISTED_ID;
	copy->backend = pkt->backend;
	copy->fate = capture_fate(pkt, step);
	if ((capture->drops_only && !step_drops(step)) ||
	    (capture->service && capture->service != copy->service) ||
	    (capture->client.family && !capture_has_client(capture, pkt, copy)))
		return 0;
	ahead = CAPTURE_BURST * capture->interval_ns;
	next = READ_ONCE(capture->next_ns);
	if (next < copy->time_ns)
		__sync_bool_compare_and_swap(&capture->next_ns, next, copy->time_ns);
	if (next < copy->time_ns + (ahead > NS_PER_SECOND ? ahead : NS_PER_SECOND)) {
		__sync_fetch_and_add(&capture->next_ns, capture->interval_ns);
		if (!bpf_ringbuf_output(&hb_captured, copy,
					offsetof(struct hb_captured, frame) + capture_size(copy),
					0))
			return 0;
	}
	__sync_fetch_and_add(&capture->missed, 1);
	return 0;
}
