/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Sends a packet to a member: wraps it in a tunnel, or only readdresses its frame. */
#pragma once

#include "reply.h"
#include "tunnel.h"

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

/* `forward` and `ipv6`, the outer family, are constants: each tunnel gets straight-line code. */
static __always_inline int send_tunnel(struct xdp_md *ctx, const struct hb_path *path,
				       const struct datagram *inner, enum hb_forward forward,
				       bool ipv6)
{
	void *frame;

	if (unlikely(bpf_xdp_adjust_head(ctx, -tunnel_size(forward, ipv6))))
		return DROP(NO_HEADROOM);
	frame = frame_holding(ctx, tunnel_reach(forward, ipv6));
	if (!frame)
		return DROP(MALFORMED);
	tunnel_write(frame, path, inner, forward, ipv6);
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

/* For a frame that may be longer than the path allows; its packet, without a trailer, may fit. */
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
					  const struct datagram *inner, __u32 extent)
{
	const struct hb_path *path = &member->path[word & HB_MEMBER_PATH];
	struct hb_traffic *traffic;
	int verdict;

	/* Or the compiler works its address out again for each field. */
	opaque(path);
	if (unlikely(extent > path->mtu)) {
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
