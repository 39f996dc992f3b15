/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* ICMP to a VIP: an error goes on as part of the flow that it quotes, and a request is answered. */
#pragma once

#include "balancer/icmp_reply.h"
#include "balancer/ipv6_extensions.h"
#include "balancer/policies/filter.h"
#include "balancer/transport.h"

/* Replaces the packet's IP headers in `ip` with those that it quotes. */
__noinline int icmp_parse_quote(struct xdp_md *ctx, struct ip_packet *ip, __u32 start)
{
	union ip_header header;

	if (!ip)
		return false;
	if (ip_is_ipv6(ip))
		return !bpf_xdp_load_bytes(ctx, start, &header, sizeof(header.v6)) &&
		       ip_parse(ip, &header, true);
	return !bpf_xdp_load_bytes(ctx, start, &header, sizeof(header.v4)) &&
	       ip_parse(ip, &header, false);
}

/* An error about a reply quotes the flow backwards: from the VIP to the client. */
static __always_inline enum hb_drop icmp_follow_quote(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct ip_packet *ip = &pkt->ip;
	const struct hb_addr vip = ip->destination;
	const __u32 length = ip->length;
	const __u32 start = packet_start(pkt) + ip->header_size + sizeof(struct icmp_header);
	const __u32 room = packet_start(pkt) + length - start;
	enum hb_drop drop = icmp_parse_quote(ctx, ip, start) ? extensions_skip(ctx, ip, start, room)
							     : HB_DROP_MALFORMED;
	__u32 ports;

	if (drop != HB_DROP_NONE)
		return drop;
	/* The first fragment of a reply has the ports too. */
	if (ip->offset || !protocol_is_served(ip->protocol) ||
	    !address_equal(vip.word, ip->source.word, true))
		return HB_DROP_NO_SERVICE;
	if (ip->header_size + sizeof(ports) > room ||
	    bpf_xdp_load_bytes(ctx, start + ip->header_size, &ports, sizeof(ports)))
		return HB_DROP_MALFORMED;
	ip->source = ip->destination;
	ip->destination = vip;
	pkt->icmp_start = start - packet_start(pkt) - sizeof(struct icmp_header);
	pkt->quote_length = ip->length;
	ip->length = length;
	packet_follow(pkt, hb_ports_swap(ports), ip->protocol);
	pkt->icmp_error = true;
	return HB_DROP_NONE;
}

__noinline int icmp_answer_ping(struct xdp_md *ctx, __u32 options, int ipv6)
{
	return ipv6 ? reply_to_ping(ctx, options, true) : reply_to_ping(ctx, options, false);
}

__noinline int stage_icmp(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	__u32 options;
	bool ipv6;
	__u8 type;

	if (!pkt)
		return STEP_PASS;
	ipv6 = ip_is_ipv6(&pkt->ip);
	options = pkt->ip.header_size - ip_header_size(ipv6);
	if (pkt->ip.header_size + sizeof(struct icmp_header) > pkt->ip.length ||
	    bpf_xdp_load_bytes(ctx, packet_start(pkt) + pkt->ip.header_size, &type, sizeof(type)))
		return packet_drop(pkt, HB_DROP_MALFORMED);
	if (icmp_is_error(type, ipv6))
		return packet_drop_or(pkt, icmp_follow_quote(ctx, pkt), STEP_NEXT);
	if (type != icmp_echo_request(ipv6) || pkt->local)
		return packet_drop(pkt, HB_DROP_NO_SERVICE);
	return packet_drop_or(pkt, filter_judge_client(0, pkt->ip.source.word, ipv6), STEP_NEXT)
		       ?: packet_drop_or(pkt, icmp_answer_ping(ctx, options, ipv6), STEP_REPLY);
}
