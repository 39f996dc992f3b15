/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Sends a packet to a member: wraps it in a tunnel, or only readdresses its frame. */
#pragma once

#include "reply.h"

#define GUE_SOURCE_PORTS 0xc000 /* RFC 7510's range for entropy */
#define IPV6_FLOW_LABEL 0xfffff

/* In whole words; for a plain memcpy to a packet, the compiler would move single bytes. */
static __always_inline void header_copy(void *to, const void *from, __u32 size)
{
	__u32 done = 0;

#pragma unroll
	for (; done + 8 <= size; done += 8)
		*(__u64 *)(to + done) = *(const __u64 *)(from + done);
	if (size & 4)
		*(__u32 *)(to + done) = *(const __u32 *)(from + done);
	if (size & 2)
		*(__u16 *)(to + size - 2) = *(const __u16 *)(from + size - 2);
}

static __always_inline int send_l2(struct xdp_md *ctx, const struct hb_path *path, bool ipv6)
{
	struct ethhdr *eth = frame_holding(ctx, ETH_HLEN + ip_header_size(ipv6));

	if (!eth)
		return DROP(MALFORMED);
	if (ipv6) {
		struct ipv6hdr *ip = (void *)(eth + 1);

		if (unlikely(ip->hop_limit <= 1))
			return DROP(TTL_EXCEEDED);
		ip->hop_limit--;
	} else {
		struct iphdr *ip = (void *)(eth + 1);

		if (unlikely(ip->ttl <= 1))
			return DROP(TTL_EXCEEDED);
		checksum_replace(&ip->check, bpf_htons(0x100), 0);
		ip->ttl--;
	}
	header_copy(eth, path->header, 2 * ETH_ALEN);
	return VERDICT_NONE;
}

static __always_inline void outer_complete(void *outer, const struct hb_path *path,
					   const struct datagram *inner, __u8 class, __u8 protocol,
					   __u32 payload, bool ipv6)
{
	if (ipv6) {
		struct ipv6hdr *ip = outer;

		*(__be32 *)ip =
			bpf_htonl(6U << 28 | class << 20 | (inner->entropy & IPV6_FLOW_LABEL));
		ip->payload_len = bpf_htons(payload);
		ip->nexthdr = protocol;
	} else {
		struct iphdr *ip = outer;
		__be16 length = bpf_htons(sizeof(*ip) + payload);

		ip->tos = class;
		ip->tot_len = length;
		ip->protocol = protocol;
		ip->check = checksum_finish(path->checksum + length + ((class + protocol) << 8));
	}
}

/* `forward` and `ipv6`, the outer family, are constants: each tunnel gets straight-line code. */
static __always_inline int send_tunnel(struct xdp_md *ctx, const struct hb_path *path,
				       const struct datagram *inner, enum hb_forward forward,
				       bool ipv6)
{
	const __u8 inner_protocol = inner->ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP;
	const __u32 shim = forward == HB_FORWARD_GUE ? HB_GUE_SIZE : 0;
	const int push = ip_header_size(ipv6) + shim;
	void *frame;

	if (unlikely(bpf_xdp_adjust_head(ctx, -push)))
		return DROP(NO_HEADROOM);
	frame = frame_holding(ctx, ETH_HLEN + push + 2);
	if (!frame)
		return DROP(MALFORMED);
	header_copy(frame, path->header, ETH_HLEN + ip_header_size(ipv6));
	outer_complete(frame + ETH_HLEN, path, inner,
		       ip_class(frame + ETH_HLEN + push, inner->ipv6),
		       shim ? IPPROTO_UDP : inner_protocol, shim + inner->length, ipv6);
	if (shim) {
		struct udphdr *udp = frame + ETH_HLEN + ip_header_size(ipv6);

		/* No checksum, in IPv6 too (RFC 6935): the inner packet has its own. */
		*udp = (struct udphdr){ .source =
						bpf_htons(GUE_SOURCE_PORTS | (__u16)inner->entropy),
					.dest = path->port,
					.len = bpf_htons(shim + inner->length) };
		*(struct gue_header *)(udp + 1) = (struct gue_header){ .protocol = inner_protocol };
	}
	return VERDICT_NONE;
}

static __always_inline int send_by_path(struct xdp_md *ctx, const struct hb_path *path,
					const struct datagram *inner)
{
	bool ipv6 = path->family == HB_IPV6;

	if (path->forward == HB_FORWARD_IPIP)
		return ipv6 ? send_tunnel(ctx, path, inner, HB_FORWARD_IPIP, true)
			    : send_tunnel(ctx, path, inner, HB_FORWARD_IPIP, false);
	if (path->forward == HB_FORWARD_GUE)
		return ipv6 ? send_tunnel(ctx, path, inner, HB_FORWARD_GUE, true)
			    : send_tunnel(ctx, path, inner, HB_FORWARD_GUE, false);
	return path->forward == HB_FORWARD_L2 ? send_l2(ctx, path, inner->ipv6) : DROP(NO_ROUTE);
}

/* For a frame that is longer than the path allows; its packet, without a trailer, may not be. */
__noinline int send_check_size(struct xdp_md *ctx, __u32 length, __u32 mtu, int ipv6)
{
	if (!mtu)
		return DROP(NO_ROUTE);
	if (length > mtu)
		return reply_too_big(ctx, mtu, ipv6);
	return frame_resize(ctx, ETH_HLEN + length) ? DROP(TOO_BIG) : VERDICT_NONE;
}

static __always_inline int send_to_member(struct xdp_md *ctx, __u32 id,
					  const struct hb_member *member, __u32 word,
					  const struct datagram *inner)
{
	const struct hb_path *path = &member->path[word & HB_MEMBER_PATH];
	struct hb_traffic *traffic;
	int verdict;

	if (unlikely(inner->length > path->mtu ||
		     frame_end(ctx) - frame_start(ctx) > ETH_HLEN + path->mtu)) {
		verdict = send_check_size(ctx, inner->length, path->mtu, inner->ipv6);
		if (verdict != VERDICT_NONE)
			return verdict;
	}
	verdict = send_by_path(ctx, path, inner);
	if (unlikely(verdict != VERDICT_NONE))
		return verdict;
	traffic = array_at(&hb_traffic, id);
	if (likely(traffic)) {
		traffic->packets++;
		traffic->bytes += inner->length;
	}
	return likely(path->ifindex == ctx->ingress_ifindex) ? XDP_TX
							     : bpf_redirect(path->ifindex, 0);
}
