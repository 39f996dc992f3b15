/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The stages that translate an ICMP error and what it quotes (RFC 5508, RFC 7915). It leaves with
 * the addresses of the session's other packets, and changes nothing in the session.
 */
#pragma once

#include "balancer/nat/ip_write.h"
#include "balancer/nat/sums.h"
#include "lib/icmp.h"

/* With all headers it stays within the 576 bytes of RFC 1812. */
#define NAT_QUOTE_MAX 480

#define ICMP_HOST_UNREACHABLE 1
#define ICMP_PROTOCOL_UNREACHABLE 2
#define ICMP_HOST_PROHIBITED 10
#define ICMP6_TIME_EXCEEDED 3
#define ICMP6_NO_ROUTE 0
#define ICMP6_PROHIBITED 1
#define ICMP6_UNKNOWN_NEXT_HEADER 1
/* A bit for each code of "unreachable" that means a filter. */
#define ICMP_FILTERED (1 << 9 | 1 << 10 | 1 << 13 | 1 << 15)
#define ICMP6_FILTERED (1 << 1 | 1 << 5 | 1 << 6)

/* These two give type 0 for an error that the other family lacks. They leave out the MTU. */
static __always_inline struct icmp_header error_to_ipv6(__u8 type, __u8 code)
{
	if (type == ICMP_TIME_EXCEEDED)
		return (struct icmp_header){ ICMP6_TIME_EXCEEDED, .code = code };
	if (type != ICMP_UNREACHABLE || code > 15)
		return (struct icmp_header){ 0 };
	if (code == ICMP_FRAGMENTATION_NEEDED)
		return (struct icmp_header){ .type = ICMP6_TOO_BIG };
	if (code == ICMP_PROTOCOL_UNREACHABLE)
		return (struct icmp_header){ ICMP6_PARAMETER_PROBLEM, ICMP6_UNKNOWN_NEXT_HEADER,
					     .rest = bpf_htonl(offsetof(struct ipv6hdr, nexthdr)) };
	if (code == ICMP_PORT_UNREACHABLE)
		return (struct icmp_header){ ICMP6_UNREACHABLE, .code = ICMP6_PORT_UNREACHABLE };
	return (struct icmp_header){ ICMP6_UNREACHABLE, .code = ICMP_FILTERED >> code & 1
									? ICMP6_PROHIBITED
									: ICMP6_NO_ROUTE };
}

static __always_inline struct icmp_header error_to_ipv4(__u8 type, __u8 code)
{
	if (type == ICMP6_TIME_EXCEEDED)
		return (struct icmp_header){ ICMP_TIME_EXCEEDED, .code = code };
	if (type == ICMP6_TOO_BIG)
		code = ICMP_FRAGMENTATION_NEEDED;
	else if (type == ICMP6_PARAMETER_PROBLEM && code == ICMP6_UNKNOWN_NEXT_HEADER)
		code = ICMP_PROTOCOL_UNREACHABLE;
	else if (type != ICMP6_UNREACHABLE || code > 6)
		return (struct icmp_header){ 0 };
	else if (code == ICMP6_PORT_UNREACHABLE)
		code = ICMP_PORT_UNREACHABLE;
	else
		code = ICMP6_FILTERED >> code & 1 ? ICMP_HOST_PROHIBITED : ICMP_HOST_UNREACHABLE;
	return (struct icmp_header){ ICMP_UNREACHABLE, .code = code };
}

static __always_inline bool error_is_too_big(struct icmp_header error, bool ipv6)
{
	return ipv6 ? error.type == ICMP6_TOO_BIG
		    : error.type == ICMP_UNREACHABLE && error.code == ICMP_FRAGMENTATION_NEEDED;
}

/* `growth` is how much longer the packet was as its sender made it. */
static __always_inline __be32 error_mtu(__be32 rest, bool from_ipv6, __s32 growth, bool to_ipv6)
{
	__s64 mtu = (__s64)(from_ipv6 ? bpf_ntohl(rest) : (__u16)bpf_ntohl(rest)) + growth;
	__s64 least = to_ipv6 ? IPV6_MIN_MTU : 0;

	return bpf_htonl(mtu < least ? least : mtu > 0xffff ? 0xffff : mtu);
}

/* Checks the error, which is to get a new checksum, and puts its new header into `nat->error`. */
__noinline int stage_nat_error(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct nat_ctx *nat = nat_ctx_get(pkt);
	struct icmp_header came;
	struct icmp_header error;
	bool from_ipv6;
	bool to_ipv6;
	__u32 size;
	__u32 sum;

	if (!nat)
		return STEP_PASS;
	size = pkt->ip.length - pkt->icmp_start;
	sum = frame_sum(ctx, ETH_HLEN + pkt->icmp_start, size);
	from_ipv6 = nat->flow.ipv6;
	to_ipv6 = ip_is_ipv6(&nat->out);
	if (checksum_finish(sum + (from_ipv6 ? icmp6_pseudo_sum(&nat->header, size) : 0)) ||
	    bpf_xdp_load_bytes(ctx, ETH_HLEN + pkt->icmp_start, &came, sizeof(came)))
		return packet_drop(pkt, HB_DROP_MALFORMED);
	if (from_ipv6 != to_ipv6)
		error = to_ipv6 ? error_to_ipv6(came.type, came.code)
				: error_to_ipv4(came.type, came.code);
	else
		error = (struct icmp_header){ came.type, .code = came.code };
	if (error_is_too_big(came, from_ipv6))
		error.rest = error_mtu(came.rest, from_ipv6,
				       ip_out_header_size(&pkt->ip, to_ipv6) - pkt->ip.header_size,
				       to_ipv6);
	nat->error = error;
	return error.type ? STEP_NEXT : packet_drop(pkt, HB_DROP_UNTRANSLATABLE);
}

static __always_inline void ip_swap_addresses(struct ip_packet *ip)
{
	for (int i = 0; i < 4; i++) {
		__be32 source = ip->source.word[i];

		ip->source.word[i] = ip->destination.word[i];
		ip->destination.word[i] = source;
	}
}

/* The client takes an error only about a segment that it has sent. */
static __always_inline void quote_leave_proxy_gap(struct nat_ctx *nat)
{
	const struct hb_session *session = &nat->session;
	__u32 seq = bpf_ntohl(nat->transport.tcp.seq) + session->proxy_size;

	if (session->word & HB_SESSION_PROXY_DUE && session->client_seq - seq <= 1)
		nat->transport.tcp.seq = bpf_htonl(seq);
}

/* Reshapes the frame around the quoted transport header, and translates the quote. */
__noinline int stage_nat_quote(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct nat_ctx *nat = nat_ctx_get(pkt);
	enum hb_drop drop;
	__u32 before;
	__u32 quoted;
	__u32 start;

	if (!nat)
		return STEP_PASS;
	before = pkt->icmp_start + sizeof(nat->error) + pkt->ip.header_size;
	quoted = pkt->ip.length - before < NAT_QUOTE_MAX ? pkt->ip.length - before : NAT_QUOTE_MAX;
	start = ip_header_size(ip_is_ipv6(&nat->out)) + sizeof(nat->error);
	ip_translate(nat, &pkt->ip, pkt->quote_length - pkt->ip.header_size);
	drop = frame_reshape(ctx, nat, before, start + nat->out.header_size,
			     start + nat->out.header_size + quoted);
	if (drop != HB_DROP_NONE)
		return packet_drop(pkt, drop);
	if (pkt->is_reply)
		quote_leave_proxy_gap(nat);
	transport_translate(nat, hb_ports_swap(nat->ports), nat_length_sum(pkt));
	pkt->ip.length = start + nat->out.header_size + quoted;
	ip_swap_addresses(&nat->out);
	return ip_write(ctx, nat, ETH_HLEN + start) &&
			       frame_store(ctx, ETH_HLEN + pkt->ip.length - quoted, &nat->transport,
					   nat->transport_size, sizeof(nat->transport))
		       ? STEP_NEXT
		       : packet_drop(pkt, HB_DROP_MALFORMED);
}

/* Writes the error's own headers in front of the quote. */
__noinline int stage_nat_wrap_quote(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct nat_ctx *nat = nat_ctx_get(pkt);
	struct ip_packet *out;
	__u32 start;
	__u32 sum;

	if (!nat)
		return STEP_PASS;
	out = &nat->out;
	ip_swap_addresses(out);
	out->header_size = ip_header_size(ip_is_ipv6(out));
	out->length = pkt->ip.length;
	out->protocol = icmp_protocol(ip_is_ipv6(out));
	out->id = out->offset = out->more = out->may_fragment = out->class = 0;
	if (!ip_write(ctx, nat, ETH_HLEN))
		return packet_drop(pkt, HB_DROP_MALFORMED);
	start = out->header_size + sizeof(nat->error);
	sum = frame_sum_block(ctx, ETH_HLEN + start, out->length - start);
	if (ip_is_ipv6(out))
		sum += icmp6_pseudo_sum(nat->scratch, out->length - out->header_size);
	nat->error.checksum = checksum_finish(sum + checksum_sum(&nat->error, sizeof(nat->error)));
	return bpf_xdp_store_bytes(ctx, ETH_HLEN + out->header_size, &nat->error,
				   sizeof(nat->error))
		       ? packet_drop(pkt, HB_DROP_MALFORMED)
		       : STEP_NEXT;
}
