/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A packet that has no backend, or no NAT session: it is dropped, and its sender may be told so. */
#pragma once

#include "balancer/flows/update.h"
#include "balancer/icmp_reply.h"
#include "balancer/packet_ctx.h"
#include "balancer/table_lookup.h"
#include "balancer/transport.h"

/* What a closed port answers (RFC 9293, 3.10.7.1), but for the checksum. `data` is a size. */
static __always_inline struct tcphdr reset_for(const struct tcphdr *segment, __u32 data)
{
	struct tcphdr reset = { .source = segment->dest,
				.dest = segment->source,
				.doff = sizeof(reset) / 4,
				.rst = true };

	if (segment->ack) {
		reset.seq = segment->ack_seq;
	} else {
		reset.ack = true;
		reset.ack_seq =
			bpf_htonl(bpf_ntohl(segment->seq) + data + segment->syn + segment->fin);
	}
	return reset;
}

/*
 * `header_size` is that of all IP headers. Returns whether the frame is now a reset. That is never
 * longer than the segment, so it needs neither headroom nor a limit on its rate.
 */
static __always_inline bool reply_with_reset(struct xdp_md *ctx, __u32 header_size, bool ipv6)
{
	const __u32 headers = ETH_HLEN + ip_header_size(ipv6);
	struct ethhdr *eth = frame_holding(ctx, headers);
	struct tcphdr tcp;
	__s64 data;

	if (!eth || !reply_is_allowed(eth, ipv6) ||
	    bpf_xdp_load_bytes(ctx, ETH_HLEN + header_size, &tcp, sizeof(tcp)))
		return false;
	data = tcp_data_size((const __u8 *)&tcp, ip_length(eth + 1, ipv6) - header_size);
	if (tcp.rst || tcp.doff < sizeof(tcp) / 4 || data < 0)
		return false;
	tcp = reset_for(&tcp, data);
	reply_address(eth, eth, IPPROTO_TCP, sizeof(tcp), ipv6);
	tcp.check = checksum_finish(checksum_sum(ip_source(eth + 1, ipv6), ipv6 ? 32 : 8) +
				    bpf_htons(IPPROTO_TCP) + bpf_htons(sizeof(tcp)) +
				    checksum_sum(&tcp, sizeof(tcp)));
	return !bpf_xdp_store_bytes(ctx, headers, &tcp, sizeof(tcp)) &&
	       !frame_resize(ctx, headers + sizeof(tcp));
}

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
	if (pkt->icmp_error || pkt->ip.offset || pkt->slot == PACKET_SLOT_REPLAYED)
		return false;
	if (pkt->lacks_session || !(flags & HB_SERVICE_REJECTS))
		return pkt->lacks_session;
	return !(flags & HB_SERVICE_UNDECIDED) || pkt->event & (HB_PACKET_SYN | HB_PACKET_UDP);
}

__noinline int stage_reject(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	enum hb_drop drop;
	bool ipv6;

	if (!pkt)
		return STEP_PASS;
	if (!reject_applies(pkt))
		return packet_drop(pkt,
				   pkt->lacks_session ? HB_DROP_NO_SESSION : HB_DROP_NO_BACKEND);
	if (pkt->to_pull)
		return STEP_PULL;
	/* Its client sends nothing after the reset, so the entry would count as open for long. */
	if (!(pkt->event & (HB_PACKET_SYN | HB_PACKET_UDP | HB_PACKET_FOLLOWER)))
		flow_forget(pkt->hash);
	ipv6 = ip_is_ipv6(&pkt->ip);
	drop = pkt->protocol == IPPROTO_TCP ? reject_tcp(ctx, pkt->ip.header_size, ipv6)
					    : reject_udp(ctx, ipv6);
	pkt->drop = pkt->lacks_session ? HB_DROP_NO_SESSION : HB_DROP_REJECTED;
	if (pkt->lacks_session)
		return drop == HB_DROP_NONE ? STEP_REJECT : STEP_DROP;
	return packet_drop_or(pkt, drop, STEP_REJECT);
}
