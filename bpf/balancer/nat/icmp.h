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
#define ICMP_PRECEDENCE_VIOLATION 14
#define ICMP_BAD_LENGTH 2
#define ICMP6_TIME_EXCEEDED 3
#define ICMP6_NO_ROUTE 0
#define ICMP6_PROHIBITED 1
#define ICMP6_UNKNOWN_NEXT_HEADER 1
/* A bit for each code of "unreachable" that means a filter. */
#define ICMP_FILTERED (1 << 9 | 1 << 10 | 1 << 13 | 1 << 15)
#define ICMP6_FILTERED (1 << 1 | 1 << 5 | 1 << 6)

/* These two give the same field's place in the other family's header, or -1 if it has none. */
static __always_inline int pointer_to_ipv6(__u32 at)
{
	if (at >= offsetof(struct iphdr, saddr) && at < sizeof(struct iphdr))
		return at < offsetof(struct iphdr, daddr) ? offsetof(struct ipv6hdr, saddr)
							  : offsetof(struct ipv6hdr, daddr);
	if (at == offsetof(struct iphdr, ttl))
		return offsetof(struct ipv6hdr, hop_limit);
	if (at == offsetof(struct iphdr, protocol))
		return offsetof(struct ipv6hdr, nexthdr);
	if (at >= offsetof(struct iphdr, id))
		return -1;
	return at < offsetof(struct iphdr, tot_len) ? at : offsetof(struct ipv6hdr, payload_len);
}

static __always_inline int pointer_to_ipv4(__u32 at)
{
	if (at >= offsetof(struct ipv6hdr, saddr) && at < sizeof(struct ipv6hdr))
		return at < offsetof(struct ipv6hdr, daddr) ? offsetof(struct iphdr, saddr)
							    : offsetof(struct iphdr, daddr);
	if (at == offsetof(struct ipv6hdr, hop_limit))
		return offsetof(struct iphdr, ttl);
	if (at == offsetof(struct ipv6hdr, nexthdr))
		return offsetof(struct iphdr, protocol);
	if (at / 2 == offsetof(struct ipv6hdr, payload_len) / 2)
		return offsetof(struct iphdr, tot_len);
	return at < offsetof(struct ipv6hdr, flow_lbl) + 1 ? (int)at : -1;
}

/* IPv4 has the pointer in the first byte of the rest. */
static __always_inline struct icmp_header parameter_problem(int pointer, bool ipv6)
{
	if (pointer < 0)
		return (struct icmp_header){ 0 };
	return (struct icmp_header){ ipv6 ? ICMP6_PARAMETER_PROBLEM : ICMP_PARAMETER_PROBLEM,
				     .rest = bpf_htonl(ipv6 ? pointer : pointer << 24) };
}

/* These two give type 0 for an error that the other family lacks. They leave out the MTU. */
static __always_inline struct icmp_header error_to_ipv6(__u8 type, __u8 code, __be32 rest)
{
	if (type == ICMP_PARAMETER_PROBLEM && (!code || code == ICMP_BAD_LENGTH))
		return parameter_problem(pointer_to_ipv6(bpf_ntohl(rest) >> 24), true);
	if (type == ICMP_TIME_EXCEEDED)
		return (struct icmp_header){ ICMP6_TIME_EXCEEDED, .code = code };
	if (type != ICMP_UNREACHABLE || code > 15 || code == ICMP_PRECEDENCE_VIOLATION)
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

static __always_inline struct icmp_header error_to_ipv4(__u8 type, __u8 code, __be32 rest)
{
	if (type == ICMP6_PARAMETER_PROBLEM && !code)
		return parameter_problem(pointer_to_ipv4(bpf_ntohl(rest)), false);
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

/* Of the rest it keeps a pointer, but not RFC 4884's length, since the quote may be cut. */
static __always_inline struct icmp_header error_in_family(struct icmp_header came, bool ipv6)
{
	const __u8 points = ipv6 ? ICMP6_PARAMETER_PROBLEM : ICMP_PARAMETER_PROBLEM;
	const __be32 pointer = ipv6 ? came.rest : came.rest & bpf_htonl(0xff000000);

	return (struct icmp_header){ came.type, came.code,
				     .rest = came.type == points ? pointer : 0 };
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
	if (nat->damage ||
	    checksum_finish(sum + (from_ipv6 ? icmp6_pseudo_sum(&nat->header, size) : 0)) ||
	    bpf_xdp_load_bytes(ctx, ETH_HLEN + pkt->icmp_start, &came, sizeof(came)))
		return packet_drop(pkt, HB_DROP_MALFORMED);
	if (from_ipv6 != to_ipv6)
		error = to_ipv6 ? error_to_ipv6(came.type, came.code, came.rest)
				: error_to_ipv4(came.type, came.code, came.rest);
	else
		error = error_in_family(came, from_ipv6);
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

/* The start of the quoted IP header, as far as either family's TTL. */
struct quote_start {
	__be32 first_word;
	__u8 skipped[3];
	__u8 hop_limit;
	__u8 ttl;
};

/* Reshapes the frame around the quoted transport header, and translates the quote. */
__noinline int stage_nat_quote(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct nat_ctx *nat = nat_ctx_get(pkt);
	struct quote_start came;
	enum hb_drop drop;
	__u32 before;
	__u32 quoted;
	__u32 start;

	if (!nat)
		return STEP_PASS;
	if (bpf_xdp_load_bytes(ctx, ETH_HLEN + pkt->icmp_start + sizeof(nat->error), &came,
			       sizeof(came)))
		return packet_drop(pkt, HB_DROP_MALFORMED);
	before = pkt->icmp_start + sizeof(nat->error) + pkt->ip.header_size;
	quoted = pkt->ip.length - before < NAT_QUOTE_MAX ? pkt->ip.length - before : NAT_QUOTE_MAX;
	start = ip_header_size(ip_is_ipv6(&nat->out)) + sizeof(nat->error);
	ip_translate(nat, &pkt->ip, pkt->quote_length - pkt->ip.header_size);
	/* The sender gets back the id that ip_translate() has changed. */
	if (ip_is_fragment(&pkt->ip))
		nat->out.id = pkt->ip.id - (__u16)nat->session.inner_ports;
	drop = frame_reshape(ctx, nat, before, start + nat->out.header_size,
			     start + nat->out.header_size + quoted);
	if (drop != HB_DROP_NONE)
		return packet_drop(pkt, drop);
	if (pkt->is_reply)
		quote_leave_proxy_gap(nat);
	transport_translate(nat, hb_ports_swap(nat->ports), nat_length_sum(pkt));
	pkt->ip.length = start + nat->out.header_size + quoted;
	ip_swap_addresses(&nat->out);
	return ip_write(ctx, nat, ETH_HLEN + start, nat->flow.ipv6 ? came.hop_limit : came.ttl,
			came.first_word) &&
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
	out->id = out->offset = out->more = out->may_fragment = 0;
	out->class = nat->flow.ipv6 ? ip_class(&nat->header, true) : ip_class(&nat->header, false);
	if (!ip_write_outer(ctx, nat))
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
