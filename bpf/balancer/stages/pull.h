/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A driver may leave the headers out of a frame's first buffer, which is all that the other stages
 * reach: mlx5 leaves it empty. No helper takes bytes off the front of a later buffer, so this grows
 * the first into the headroom, and moves the whole frame up.
 *
 * As many bytes are then left over at the end. They are cut off only once the frame is to be sent,
 * because mlx5 counts on a frame that it passes or drops to have all its buffers. The stack takes
 * them for a trailer.
 */
#pragma once

#include "balancer/arp_nd.h"
#include "balancer/own_mac.h"
#include "balancer/transport.h"

#define PULL_CHUNK 2048
#define PULL_CHUNKS 32
/* The most that is wanted in the first buffer. */
#define PULL_MAX (ETH_HLEN + 2 * VLAN_HLEN + sizeof(struct ipv6hdr) + ND_SIZE_MAX)

PERCPU_MAP(PULL_CHUNK, 1) pull_chunks SEC(".maps");

/* The start of an IP or ARP packet, from any buffer. */
struct network_start {
	__u64 first; /* eight bytes of the frame */
	union ip_header header;
	__u32 offset;
	__u32 length; /* that it claims */
	__be16 type;
};

static __always_inline bool frame_is_split(struct xdp_md *ctx)
{
	__u64 linear = frame_end(ctx) - frame_start(ctx);

	return linear < PULL_MAX && unlikely(bpf_xdp_get_buff_len(ctx) > linear);
}

__noinline int network_read(struct xdp_md *ctx, struct network_start *net)
{
	if (!net || bpf_xdp_load_bytes(ctx, 0, &net->first, sizeof(net->first)))
		return false;
	for (int tags = 0; tags <= 2; tags++) {
		net->offset = ETH_HLEN + tags * VLAN_HLEN;
		if (bpf_xdp_load_bytes(ctx, net->offset - 2, &net->type, 2))
			return false;
		if (!vlan_is_type(net->type))
			break;
	}
	net->length = sizeof(struct arp_frame) - ETH_HLEN;
	if (net->type == ip_ethertype(true)) {
		if (bpf_xdp_load_bytes(ctx, net->offset, &net->header, sizeof(net->header.v6)))
			return false;
		net->length = ip_length(&net->header, true);
	} else if (net->type == ip_ethertype(false)) {
		if (bpf_xdp_load_bytes(ctx, net->offset, &net->header, sizeof(net->header.v4)))
			return false;
		net->length = ip_length(&net->header, false);
	}
	return net->type == ip_ethertype(true) || net->type == ip_ethertype(false) ||
	       net->type == bpf_htons(ETH_P_ARP);
}

/* The VIP whose address is at that offset in the frame, or null. */
static __always_inline const struct hb_vip *pull_find_vip(struct xdp_md *ctx, __u32 offset,
							  bool ipv6)
{
	struct hb_vip_match match;
	__be32 address[4];

	return !bpf_xdp_load_bytes(ctx, offset, address, ipv6 ? 16 : 4) &&
			       vip_lookup(&match, address, ipv6)
		       ? match.vip
		       : NULL;
}

/* The ICMPv6 type, if nothing comes before that header; or else 0. */
static __always_inline __u8 pull_icmp6_type(struct xdp_md *ctx, const struct network_start *net)
{
	__u8 type = 0;

	if (net->header.v6.nexthdr == IPPROTO_ICMPV6)
		bpf_xdp_load_bytes(ctx, net->offset + sizeof(struct ipv6hdr), &type, sizeof(type));
	return type;
}

static __always_inline bool pull_asks_for_vip(struct xdp_md *ctx, const struct network_start *net)
{
	const struct hb_vip *vip = NULL;

	if (net->type == bpf_htons(ETH_P_ARP))
		vip = pull_find_vip(
			ctx, net->offset + offsetof(struct arp_frame, target) - ETH_HLEN, false);
	else if (net->type == ip_ethertype(true) && pull_icmp6_type(ctx, net) == ND_SOLICITATION)
		vip = pull_find_vip(ctx,
				    net->offset + sizeof(struct ipv6hdr) +
					    offsetof(struct nd_message, target),
				    true);
	return vip && vip->link;
}

/* How much of the packet the stages reach for. What may be answered needs more, but no headroom. */
static __always_inline __u32 pull_size(struct xdp_md *ctx, const struct network_start *net)
{
	__u8 next = net->header.v6.nexthdr;

	if (net->type == bpf_htons(ETH_P_ARP))
		return net->length;
	if (net->type == ip_ethertype(false))
		return (net->header.v4.ihl > 5 ? net->header.v4.ihl * 4 : sizeof(struct iphdr)) + 8;
	return sizeof(struct ipv6hdr) +
	       (protocol_is_served(next) || next == IPPROTO_FRAGMENT ||
				icmp_is_error(pull_icmp6_type(ctx, net), true)
			? 8
			: ND_SIZE_MAX);
}

/* Gives the first buffer `more` bytes of a frame of that length. */
__noinline int frame_pull(struct xdp_md *ctx, __u32 more, __u32 length)
{
	void *chunk = array_at(&pull_chunks, 0);

	if (!chunk || bpf_xdp_adjust_head(ctx, -more))
		return false;
	for (__u32 done = 0; done < PULL_CHUNKS * PULL_CHUNK; done += PULL_CHUNK) {
		__u64 last = length - done - 1;

		/* The verifier must see the bounds on the very register that is passed. */
		opaque(length);
		if (done >= length)
			break;
		last = last < PULL_CHUNK ? last : PULL_CHUNK - 1;
		opaque(last);
		last %= PULL_CHUNK;
		bpf_xdp_load_bytes(ctx, more + done, chunk, last + 1);
		bpf_xdp_store_bytes(ctx, done, chunk, last + 1);
	}
	return true;
}

__noinline int stage_pull(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	__u32 length = bpf_xdp_get_buff_len(ctx);
	struct network_start net = { 0 };
	const struct hb_vip *vip = NULL;
	bool local;
	int more;

	if (!pkt || !network_read(ctx, &net))
		return STEP_PASS;
	if (net.type == ip_ethertype(false))
		vip = pull_find_vip(ctx, net.offset + offsetof(struct iphdr, daddr), false);
	else if (net.type == ip_ethertype(true))
		vip = pull_find_vip(ctx, net.offset + offsetof(struct ipv6hdr, daddr), true);
	local = !vip || vip->local;
	if (!vip && !pull_asks_for_vip(ctx, &net))
		return STEP_PASS;
	if (!mac_is_addressed(ctx, net.first, vip)) {
		if (vip)
			count_event(HB_EVENT_OTHER_MAC);
		return STEP_PASS;
	}
	if (net.offset + net.length > length)
		return local ? STEP_PASS : packet_drop(pkt, HB_DROP_MALFORMED);
	more = net.offset + pull_size(ctx, &net) - (frame_end(ctx) - frame_start(ctx));
	if (more <= 0)
		return STEP_NEXT;
	pkt->pulled = true;
	return frame_pull(ctx, more, length) ? STEP_NEXT : packet_drop(pkt, headroom_lacks(ctx));
}

/* For a frame that was pulled, and is ready to be sent. */
__noinline int stage_trim(struct xdp_md *ctx)
{
	struct network_start net = { 0 };

	return network_read(ctx, &net) && frame_resize(ctx, net.offset + net.length);
}
