/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Readies a frame for a backend: wraps its packet in a tunnel, or only changes its addresses. */
#pragma once

#include "balancer/counters.h"
#include "balancer/frame.h"
#include "lib/tunnel.h"

static __always_inline enum hb_drop forward_l2(struct xdp_md *ctx, const struct hb_path *path,
					       bool ipv6)
{
	struct ethhdr *eth = frame_holding(ctx, ETH_HLEN + ip_header_size(ipv6));

	if (!eth)
		return HB_DROP_MALFORMED;
	if (ipv6) {
		struct ipv6hdr *ip = (void *)(eth + 1);

		if (unlikely(ip->hop_limit <= 1))
			return HB_DROP_TTL_EXCEEDED;
		ip->hop_limit--;
	} else {
		struct iphdr *ip = (void *)(eth + 1);

		if (unlikely(ip->ttl <= 1))
			return HB_DROP_TTL_EXCEEDED;
		checksum_replace(&ip->check, bpf_htons(0x100), 0);
		ip->ttl--;
	}
	header_copy(eth, path->macs, sizeof(path->macs));
	return HB_DROP_NONE;
}

/* `ipv6`, the outer family, is a constant. */
static __always_inline enum hb_drop forward_tunnel(struct xdp_md *ctx, const struct hb_path *path,
						   const struct datagram *inner,
						   enum hb_forward forward, bool ipv6)
{
	const __u32 size = hb_tunnel_size(forward, ipv6);
	void *frame;

	if (unlikely(bpf_xdp_adjust_head(ctx, -size)))
		return headroom_lacks(ctx);
	frame = frame_holding(ctx, tunnel_reach(ipv6));
	if (!frame)
		return HB_DROP_MALFORMED;
	tunnel_write(frame, path, inner, ip_class(frame + ETH_HLEN + size, inner->ipv6), forward,
		     ipv6);
	return HB_DROP_NONE;
}

/* For a frame that is ready, on a path with one next hop. */
static __always_inline int path_action(const struct xdp_md *ctx, const struct hb_path *path)
{
	return likely(path->ifindex == ctx->ingress_ifindex) ? XDP_TX
							     : bpf_redirect(path->ifindex, 0);
}

/* `forward` is the path's. Where it is a constant, the code for it is a straight line. */
static __always_inline enum hb_drop forward_frame(struct xdp_md *ctx, const struct hb_path *path,
						  const struct datagram *inner,
						  enum hb_forward forward)
{
	if (forward == HB_FORWARD_L2)
		return forward_l2(ctx, path, inner->ipv6);
	return path->flags & HB_PATH_IPV6 ? forward_tunnel(ctx, path, inner, forward, true)
					  : forward_tunnel(ctx, path, inner, forward, false);
}
