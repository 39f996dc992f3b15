/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A packet that has no backend: it is dropped, and its service may have its sender told so. */
#pragma once

#include "balancer/packet_ctx.h"
#include "balancer/table_lookup.h"
#include "balancer/tcp_reset.h"

/* These two give HB_DROP_NONE if the frame is now the answer. */
__noinline int reject_tcp(struct xdp_md *ctx, __u32 header_size, int ipv6)
{
	bool answered = ipv6 ? reply_with_reset(ctx, header_size, true)
			     : reply_with_reset(ctx, header_size, false);

	return answered ? HB_DROP_NONE : HB_DROP_NO_BACKEND;
}

__noinline int reject_udp(struct xdp_md *ctx, int ipv6)
{
	return ipv6 ? reply_port_unreachable(ctx, true) : reply_port_unreachable(ctx, false);
}

static __always_inline bool reject_applies(const struct packet_ctx *pkt)
{
	__u32 flags = table_flags(pkt->service & HB_LISTED_ID);

	/* Nothing answers an error or a later fragment (RFC 1122, 3.2.2), or a replayed piece. */
	if (!(flags & HB_SERVICE_REJECTS) || pkt->icmp_error || pkt->ip.offset ||
	    pkt->slot == PACKET_SLOT_REPLAYED)
		return false;
	return !(flags & HB_SERVICE_UNDECIDED) || pkt->event & (HB_PACKET_SYN | HB_PACKET_UDP);
}

__noinline int stage_reject(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	enum hb_drop drop;
	bool ipv6;

	if (!pkt)
		return STEP_PASS;
	if (!reject_applies(pkt))
		return packet_drop(pkt, HB_DROP_NO_BACKEND);
	if (pkt->to_pull)
		return STEP_PULL;
	ipv6 = ip_is_ipv6(&pkt->ip);
	drop = pkt->protocol == IPPROTO_TCP ? reject_tcp(ctx, pkt->ip.header_size, ipv6)
					    : reject_udp(ctx, ipv6);
	pkt->drop = HB_DROP_REJECTED;
	return packet_drop_or(pkt, drop, STEP_REJECT);
}
