/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Gives the frame the headers that take it to its backend, if it fits the backend's path. */
#pragma once

#include "balancer/counters.h"
#include "balancer/forward.h"
#include "balancer/hop_list.h"
#include "balancer/packet_ctx.h"
#include "balancer/service_lookup.h"

/* A frame may be longer than the path allows, and its packet still fit without the trailer. */
static __always_inline enum step rewrite_fit(struct xdp_md *ctx, struct packet_ctx *pkt,
					     const struct hb_path *path)
{
	pkt->mtu = path->mtu;
	if (likely(pkt->ip.length <= pkt->mtu &&
		   (__u64)(frame_end(ctx) - frame_start(ctx)) <= ETH_HLEN + pkt->mtu))
		return STEP_NEXT;
	if (!pkt->mtu)
		return packet_drop(pkt, HB_DROP_NO_ROUTE);
	/* No IPv6 sender goes lower, so a forged ICMP error could otherwise cut them all off. */
	if (ip_is_ipv6(&pkt->ip) && path->flags & HB_PATH_LEARNT_MTU && pkt->mtu < IPV6_MIN_MTU)
		pkt->mtu = IPV6_MIN_MTU;
	if (pkt->ip.length > pkt->mtu)
		return STEP_OVERSIZE;
	return frame_resize(ctx, ETH_HLEN + pkt->ip.length) ? packet_drop(pkt, HB_DROP_TOO_BIG)
							    : STEP_NEXT;
}

/* Tags are pushed later, and a multipath route's next hop may have two. */
static __always_inline __u32 rewrite_fit_hops(struct xdp_md *ctx, const struct hb_path *path,
					      __u32 count)
{
	__u32 spare = path->tags >> 16 || path->ecmp_group ? 2 * VLAN_HLEN
							   : VLAN_HLEN * is_nonzero(path->tags);
	__u32 fitting = hop_list_fit(ctx, count, spare, path->flags & HB_PATH_IPV6);

	if (unlikely(fitting < count))
		count_event(HB_EVENT_HOPS_CUT);
	return fitting;
}

static __always_inline enum hb_drop rewrite_frame(struct xdp_md *ctx, struct packet_ctx *pkt,
						  const struct hb_path *path)
{
	const struct datagram inner = { pkt->ip.length, pkt->hash, ip_is_ipv6(&pkt->ip) };
	const __u16 *hops = pkt->hops.backends;
	enum hb_drop drop;
	__u32 count;

	if (!pkt->has_hops || !(path->flags & HB_PATH_HOPS))
		return forward_frame(ctx, path, &inner, path->forward);
	count = rewrite_fit_hops(ctx, path, hop_list_leave_out(&pkt->hops, pkt->backend));
	drop = path->flags & HB_PATH_IPV6 ? hop_list_wrap(ctx, hops, count, path, inner, true)
					  : hop_list_wrap(ctx, hops, count, path, inner, false);
	return drop == HB_DROP_NO_HEADROOM ? headroom_lacks(ctx) : drop;
}

__noinline int stage_rewrite(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	const struct hb_path *path;
	enum step step;
	__u32 local;
	__u32 word;

	if (!pkt)
		return STEP_PASS;
	/* When no backend takes new flows, some may still have old ones. */
	if (!pkt->backend && !(pkt->event & HB_PACKET_SYN))
		pkt->backend = pkt->hops.backends[1];
	if (!pkt->backend)
		return STEP_NO_BACKEND;
	word = READ_ONCE(backend_get(pkt->backend)->word);
	path = path_get(pkt->backend, word);
	/* For a moment, while its service changes to NAT. */
	if (hb_forward_is_nat(path->forward))
		return packet_drop(pkt, HB_DROP_NO_ROUTE);
	local = path->flags & HB_PATH_PEERS
			? service_find_local(ctx, word >> HB_BACKEND_SERVICE_SHIFT)
			: 0;
	if (local || path->forward == HB_FORWARD_LOCAL) {
		count_packet(&hb_traffic, local ?: pkt->backend, pkt->ip.length);
		return STEP_PASS;
	}
	step = pkt->to_pull ? STEP_PULL : rewrite_fit(ctx, pkt, path);
	if (step != STEP_NEXT)
		return step;
	pkt->ifindex = path->ifindex;
	pkt->egress_tags = path->tags;
	pkt->ecmp_group = path->ecmp_group;
	return packet_drop_or(pkt, rewrite_frame(ctx, pkt, path), STEP_NEXT);
}
