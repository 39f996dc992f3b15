/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The stages that give a TCP or UDP packet, or a fragment of one, its new headers. */
#pragma once

#include "balancer/nat/ip_write.h"
#include "balancer/nat/sums.h"

#define TCP_OPTION_MSS 2

/* IPv6 requires what IPv4 may leave out. Of a fragment it cannot be worked out (RFC 7915, 4.5). */
static __always_inline bool udp_supply_checksum(struct xdp_md *ctx, const struct packet_ctx *pkt,
						struct nat_ctx *nat)
{
	const __u32 start = ETH_HLEN + pkt->ip.header_size;
	struct udphdr *udp = &nat->transport.udp;
	const __u32 size = bpf_ntohs(udp->len);

	if (ip_is_fragment(&pkt->ip) || size < sizeof(*udp) || size > nat_payload_size(pkt))
		return false;
	udp->check = checksum_finish(nat_sum(nat, &pkt->ip) + udp->len + bpf_htons(IPPROTO_UDP) +
				     frame_sum(ctx, start + sizeof(*udp), size - sizeof(*udp)))
			     ?: 0xffff;
	nat->sum += udp->check;
	/* In the frame too, which may yet be cut into fragments. */
	return !bpf_xdp_store_bytes(ctx, start, udp, sizeof(*udp));
}

/* Decides, with the frame still as it came, whether the packet can be sent on whole. */
__noinline int stage_nat_fit(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct nat_ctx *nat = nat_ctx_get(pkt);
	const struct ip_packet *ip;
	__u32 header;
	bool to_ipv6;
	bool fits;

	if (!nat)
		return STEP_PASS;
	ip = &pkt->ip;
	to_ipv6 = ip_is_ipv6(&nat->out) && !ip_is_ipv6(ip);
	/* Without the headers that follow a fragment header, later fragments would not line up. */
	if (ip_is_fragment(ip) &&
	    (ip->header_size != ip->repeated || ip->protocol != pkt->protocol))
		return packet_drop(pkt, HB_DROP_UNTRANSLATABLE);
	/* IPv6 has no checksum that would show it. */
	if (to_ipv6 && nat->damage)
		return packet_drop(pkt, HB_DROP_MALFORMED);
	header = ip_out_header_size(ip, ip_is_ipv6(&nat->out));
	fits = header + nat_payload_size(pkt) <= nat->mtu || nat->edit & DATA_DROPPED;
	if (to_ipv6 && !nat_is_tcp(nat) && !ip->offset && !nat->transport.udp.check &&
	    (fits || ip->may_fragment) && !udp_supply_checksum(ctx, pkt, nat))
		return packet_drop(pkt, HB_DROP_UNTRANSLATABLE);
	if (fits)
		return STEP_NEXT;
	if (to_ipv6 && ip->may_fragment)
		header = sizeof(struct ipv6hdr) + sizeof(struct extension);
	pkt->mtu = nat->mtu - header + ip->header_size;
	return nat->mtu > header ? STEP_OVERSIZE : packet_drop(pkt, HB_DROP_TOO_BIG);
}

/* So that a link of the balancer's that is narrower than both ends needs no ICMP. */
static __always_inline void tcp_clamp_mss(const struct packet_ctx *pkt, struct nat_ctx *nat)
{
	const __u8 traits = nat->session.traits;
	union transport_header *header = &nat->transport;
	const __u32 path_mtu = path_get_live(pkt->backend)->mtu;
	__u32 inner = path_mtu - ip_header_size(traits & HB_SESSION_BACKEND_IPV6);
	__u32 outer = globals.nat.client_mtu - ip_header_size(traits & HB_SESSION_CLIENT_IPV6);
	__u32 most = (inner < outer ? inner : outer) - sizeof(header->tcp);

	if (header->tcp.doff > sizeof(header->tcp) / 4 && header->option_kind == TCP_OPTION_MSS &&
	    header->option_size == 4 && bpf_ntohs(header->mss) > most)
		header->mss = bpf_htons(most);
}

__noinline int stage_nat_translate(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct nat_ctx *nat = nat_ctx_get(pkt);
	enum hb_drop drop;

	if (!nat)
		return STEP_PASS;
	if (nat->tracked && nat_is_tcp(nat) && nat->transport.tcp.syn)
		tcp_clamp_mss(pkt, nat);
	ip_translate(nat, &pkt->ip, nat_payload_size(pkt));
	drop = frame_reshape(ctx, nat, pkt->ip.header_size, nat->out.header_size, nat->out.length);
	if (drop != HB_DROP_NONE)
		return packet_drop(pkt, drop);
	if (!ip_write_outer(ctx, nat))
		return packet_drop(pkt, HB_DROP_MALFORMED);
	if (!nat->transport_size)
		return STEP_NEXT;
	transport_translate(nat, nat->ports, nat_length_sum(pkt));
	return frame_store(ctx, ETH_HLEN + nat->out.header_size, &nat->transport,
			   nat->transport_size, sizeof(nat->transport))
		       ? STEP_NEXT
		       : packet_drop(pkt, HB_DROP_MALFORMED);
}
