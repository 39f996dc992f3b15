/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The side path: options, extension headers, fragments, ICMP, and whatever is malformed. */
#pragma once

#include "balancer/arp_nd.h"
#include "balancer/fastpath.h"
#include "balancer/fragment.h"

/* An error about a reply quotes the flow backwards: from the VIP to the client. */
__noinline int unusual_read_error(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct headers *headers;
	__be32 vip[4];
	__u32 start;
	__u32 ports;
	__u32 room;
	int verdict;

	if (!pkt)
		return DROP(MALFORMED);
	headers = &pkt->headers;
	start = ETH_HLEN + headers->size + sizeof(struct icmp_header);
	room = ETH_HLEN + pkt->length - start;
	__builtin_memcpy(vip, headers->destination, sizeof(vip));
	verdict = headers_read(ctx, headers, start, room, headers->ipv6);
	if (verdict != VERDICT_NONE)
		return verdict;
	/* The first fragment of a reply has the ports too. */
	if (headers->offset || !protocol_is_served(headers->protocol) ||
	    !address_equal(vip, headers->source, true))
		return DROP(NO_SERVICE);
	if (headers->size + sizeof(ports) > room ||
	    bpf_xdp_load_bytes(ctx, start + headers->size, &ports, sizeof(ports)))
		return DROP(MALFORMED);
	__builtin_memcpy(headers->source, headers->destination, sizeof(vip));
	__builtin_memcpy(headers->destination, vip, sizeof(vip));
	pkt_follow(pkt, ports << 16 | ports >> 16, headers->protocol);
	pkt->error = true;
	return VERDICT_NONE;
}

static __always_inline int unusual_read_icmp(struct xdp_md *ctx, struct packet_ctx *pkt, __u32 tags)
{
	const struct headers *headers = &pkt->headers;
	bool ipv6 = headers->ipv6;
	int verdict;
	__u8 type;

	if (headers->size + sizeof(struct icmp_header) > pkt->length ||
	    bpf_xdp_load_bytes(ctx, ETH_HLEN + headers->size, &type, sizeof(type)))
		return DROP(MALFORMED);
	if (icmp_is_error(type, ipv6))
		return unusual_read_error(ctx, pkt);
	if (pkt->local)
		return XDP_PASS;
	if (type == icmp_echo_request(ipv6))
		return reply_to_ping(ctx, headers->size - ip_header_size(ipv6), ipv6);
	verdict = ipv6 && headers->size == ip_header_size(ipv6)
			  ? neighbour_answer_solicitation(ctx, tags)
			  : XDP_PASS;
	return verdict == XDP_PASS ? DROP(NO_SERVICE) : verdict;
}

/* A first fragment must have the whole transport header (RFC 1858, RFC 7112). */
static __always_inline int unusual_read_transport(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	const struct headers *headers = &pkt->headers;
	bool tcp = headers->protocol == IPPROTO_TCP;
	__u32 start = ETH_HLEN + headers->size;
	__u8 flags = 0;

	if (headers->size + (tcp ? sizeof(struct tcphdr) : sizeof(struct udphdr)) > pkt->length ||
	    bpf_xdp_load_bytes(ctx, start, &pkt->ports, sizeof(pkt->ports)) ||
	    (tcp && bpf_xdp_load_bytes(ctx, start + TCP_FLAGS_OFFSET, &flags, sizeof(flags))))
		return DROP(MALFORMED);
	pkt->protocol = headers->protocol;
	pkt->kind = tcp ? tcp_kind(flags) : HB_PACKET_UDP;
	if (headers->more)
		fragment_note_first(pkt);
	return VERDICT_NONE;
}

/* Finds the packet's flow, unless it has a verdict first. */
__noinline int unusual_read(struct xdp_md *ctx, struct packet_ctx *pkt, __u32 tags)
{
	const struct hb_replay *replay = frame_replay(ctx);
	const struct headers *headers;

	if (!pkt)
		return DROP(MALFORMED);
	headers = &pkt->headers;
	if (replay && replay->protocol) {
		pkt_follow(pkt, replay->ports, replay->protocol);
		return VERDICT_NONE;
	}
	if (headers->protocol == icmp_protocol(headers->ipv6) && !headers_are_fragment(headers))
		return unusual_read_icmp(ctx, pkt, tags);
	if (protocol_is_served(headers->protocol))
		return headers->offset ? fragment_find_flow(ctx, pkt)
				       : unusual_read_transport(ctx, pkt);
	/* Only its first fragment says what follows that header. */
	if (headers->ipv6 && protocol_is_extension(headers->protocol))
		return fragment_find_flow(ctx, pkt);
	return DROP(NO_SERVICE);
}

/* Asks the service's table. The flow table is asked after this has returned, to save stack. */
__noinline int unusual_choose(struct packet_ctx *pkt)
{
	struct target target;
	struct hb_tuple tuple;

	if (!pkt)
		return DROP(MALFORMED);
	tuple = pkt_tuple(pkt);
	pkt->service = target_find(&target, tuple.destination, tuple.ipv6)
			       ? target_service(&target, &tuple)
			       : 0;
	if (!pkt->service)
		return DROP(NO_SERVICE);
	pkt->hash = hb_hash_tuple(&config.secret, &tuple);
	pkt->choice = table_choose(pkt->service & HB_SERVICE_MAP_SERVICE, &tuple);
	return VERDICT_NONE;
}

static __always_inline int unusual_send(struct xdp_md *ctx, const struct packet_ctx *pkt)
{
	__u32 id = schedule_unusual(pkt->service, pkt->choice, pkt->hash, pkt->kind);
	const struct datagram inner = { pkt->length, pkt->hash, pkt->headers.ipv6 };

	return schedule_send_slowly(ctx, pkt->service, pkt->choice.slot, id, pkt->kind, &inner,
				    ~0U);
}

/* `ipv6` is a constant. */
static __always_inline int unusual_begin_ip(struct xdp_md *ctx, struct packet_ctx *pkt, __u32 tags,
					    bool ipv6)
{
	struct ethhdr *eth = frame_holding(ctx, ETH_HLEN + ip_header_size(ipv6));
	struct target target;

	if (!eth)
		return XDP_PASS;
	if (!target_find(&target, ip_destination(eth + 1, ipv6), ipv6))
		return ipv6 ? neighbour_answer_solicitation(ctx, tags) : XDP_PASS;
	pkt->local = target.vip->local;
	pkt->length = ip_length(eth + 1, ipv6);
	if (!frame_has_packet(ctx, pkt->length))
		return DROP(MALFORMED);
	return headers_read(ctx, &pkt->headers, ETH_HLEN, pkt->length, ipv6);
}

/* Reads the headers of a packet for a VIP. Any other frame gets its verdict. */
__noinline int unusual_begin(struct xdp_md *ctx, struct packet_ctx *pkt, __u32 tags)
{
	const struct ethhdr *eth = frame_holding(ctx, ETH_HLEN);

	if (!eth || !pkt)
		return XDP_PASS;
	if (frame_type(eth) == bpf_htons(ETH_P_ARP))
		return neighbour_answer_arp(ctx, tags);
	return frame_type(eth) == ip_ethertype(true) ? unusual_begin_ip(ctx, pkt, tags, true)
						     : unusual_begin_ip(ctx, pkt, tags, false);
}

/*
 * `verdict` is the fast path's: VERDICT_UNUSUAL, or VERDICT_OVERSIZE for a packet it has scheduled.
 */
__noinline int unusual_handle(struct xdp_md *ctx, int verdict, __u32 tags)
{
	struct packet_ctx *pkt = array_at(&hb_errands, frame_replay(ctx) != NULL);
	int early;

	if (!pkt)
		return DROP(MALFORMED);
	*pkt = (struct packet_ctx){ 0 };
	early = unusual_begin(ctx, pkt, tags) ?: unusual_read(ctx, pkt, tags);
	early = early ?: unusual_choose(pkt);
	if (early != VERDICT_NONE)
		return early >= VERDICT_DROP_BASE ? target_unclaimed(pkt->local, early) : early;
	if (verdict == VERDICT_UNUSUAL)
		verdict = unusual_send(ctx, pkt);
	if (verdict >= VERDICT_OVERSIZE)
		return oversize_handle(ctx, pkt, verdict - VERDICT_OVERSIZE);
	if (pkt->error && (verdict == XDP_TX || verdict == XDP_REDIRECT))
		count_event(HB_EVENT_ICMP_STEERED);
	return verdict;
}
