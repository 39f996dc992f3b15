/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A packet that does not fit its path: the daemon cuts it into fragments, or its sender is told the
 * MTU. An IPv6 fragment gets both, which saves its datagram while the sender learns.
 */
#pragma once

#include "balancer/icmp_reply.h"
#include "balancer/nat/marks.h"
#include "balancer/packet_ctx.h"
#include "balancer/slow_path.h"

static __always_inline enum step oversize_fragment(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	const struct ip_packet *ip = &pkt->ip;
	const struct hb_slow_packet split = { .size = ETH_HLEN + ip->length,
					      .ports = pkt->ports,
					      .mtu = pkt->mtu,
					      .repeated = ip->repeated,
					      .protocol = pkt->protocol };

	/* A first piece must still hold the transport header, and no offset may overflow. */
	if (!ip->may_fragment || ip->header_size + 3U * 8 > pkt->mtu ||
	    ip->offset + ip->length - ip->repeated > 0xffff)
		return packet_drop(pkt, HB_DROP_TOO_BIG);
	return slow_take(ctx, &split) ? STEP_SLOW_PATH : packet_drop(pkt, HB_DROP_SLOW_PATH_FULL);
}

__noinline int oversize_answer(struct xdp_md *ctx, __u32 mtu, int ipv6)
{
	return ipv6 ? reply_too_big(ctx, mtu, true) : reply_too_big(ctx, mtu, false);
}

__noinline int stage_oversize(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	enum step step;

	if (!pkt)
		return STEP_PASS;
	/* No error is sent about an error or a later fragment (RFC 1122, 3.2.2). */
	if (pkt->icmp_error)
		return packet_drop(pkt, HB_DROP_TOO_BIG);
	/* Its sender has cut it already, so an error would teach that nothing. */
	if (detour_is_rejoined(ctx, pkt->ip.length) && !pkt->ip.repeated) {
		pkt->ip.repeated = sizeof(struct ipv6hdr);
		pkt->ip.may_fragment = pkt->ip.header_size == pkt->ip.repeated;
		return oversize_fragment(ctx, pkt);
	}
	step = oversize_fragment(ctx, pkt);
	if (pkt->ip.offset || (pkt->ip.may_fragment && !ip_is_ipv6(&pkt->ip)))
		return step;
	return packet_drop_or(pkt, oversize_answer(ctx, pkt->mtu, ip_is_ipv6(&pkt->ip)),
			      STEP_REPLY);
}
