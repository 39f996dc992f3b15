/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The side path: options, extension headers, fragments, ICMP, and whatever is malformed. */
#pragma once

#include "balancer/arp_nd.h"
#include "balancer/fastpath.h"
#include "balancer/fragment.h"

/* An error about a reply quotes the flow backwards: from the VIP to the client. */
__noinline int unusual_read_error(struct xdp_md *ctx, struct errand *errand)
{
	struct headers *headers;
	__be32 vip[4];
	__u32 start;
	__u32 ports;
	__u32 room;
	int verdict;

	if (!errand)
		return DROP(MALFORMED);
	headers = &errand->headers;
	start = ETH_HLEN + headers->size + sizeof(struct icmp_header);
	room = ETH_HLEN + errand->length - start;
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
	errand_follow(errand, ports << 16 | ports >> 16, headers->protocol);
	errand->error = true;
	return VERDICT_NONE;
}

static __always_inline int unusual_read_icmp(struct xdp_md *ctx, struct errand *errand, __u32 tags)
{
	const struct headers *headers = &errand->headers;
	bool ipv6 = headers->ipv6;
	int verdict;
	__u8 type;

	if (headers->size + sizeof(struct icmp_header) > errand->length ||
	    bpf_xdp_load_bytes(ctx, ETH_HLEN + headers->size, &type, sizeof(type)))
		return DROP(MALFORMED);
	if (icmp_is_error(type, ipv6))
		return unusual_read_error(ctx, errand);
	if (errand->local)
		return XDP_PASS;
	if (type == icmp_echo_request(ipv6))
		return reply_to_ping(ctx, headers->size - ip_header_size(ipv6), ipv6);
	verdict = ipv6 && headers->size == ip_header_size(ipv6)
			  ? neighbour_answer_solicitation(ctx, tags)
			  : XDP_PASS;
	return verdict == XDP_PASS ? DROP(NO_SERVICE) : verdict;
}

/* A first fragment must have the whole transport header (RFC 1858, RFC 7112). */
static __always_inline int unusual_read_transport(struct xdp_md *ctx, struct errand *errand)
{
	const struct headers *headers = &errand->headers;
	bool tcp = headers->protocol == IPPROTO_TCP;
	__u32 start = ETH_HLEN + headers->size;
	__u8 flags = 0;

	if (headers->size + (tcp ? sizeof(struct tcphdr) : sizeof(struct udphdr)) >
		    errand->length ||
	    bpf_xdp_load_bytes(ctx, start, &errand->ports, sizeof(errand->ports)) ||
	    (tcp && bpf_xdp_load_bytes(ctx, start + TCP_FLAGS_OFFSET, &flags, sizeof(flags))))
		return DROP(MALFORMED);
	errand->protocol = headers->protocol;
	errand->kind = tcp ? tcp_kind(flags) : HB_PACKET_UDP;
	if (headers->more)
		fragment_note_first(errand);
	return VERDICT_NONE;
}

/* Finds the packet's flow, unless it has a verdict first. */
__noinline int unusual_read(struct xdp_md *ctx, struct errand *errand, __u32 tags)
{
	const struct hb_replay *replay = frame_replay(ctx);
	const struct headers *headers;

	if (!errand)
		return DROP(MALFORMED);
	headers = &errand->headers;
	if (replay && replay->protocol) {
		errand_follow(errand, replay->ports, replay->protocol);
		return VERDICT_NONE;
	}
	if (headers->protocol == icmp_protocol(headers->ipv6) && !headers_are_fragment(headers))
		return unusual_read_icmp(ctx, errand, tags);
	if (protocol_is_served(headers->protocol))
		return headers->offset ? fragment_find_flow(ctx, errand)
				       : unusual_read_transport(ctx, errand);
	/* Only its first fragment says what follows that header. */
	if (headers->ipv6 && protocol_is_extension(headers->protocol))
		return fragment_find_flow(ctx, errand);
	return DROP(NO_SERVICE);
}

/* Asks the service's table. The flow table is asked after this has returned, to save stack. */
__noinline int unusual_choose(struct errand *errand)
{
	struct target target;
	struct hb_tuple tuple;

	if (!errand)
		return DROP(MALFORMED);
	tuple = errand_tuple(errand);
	errand->service = target_find(&target, tuple.destination, tuple.ipv6)
				  ? target_service(&target, &tuple)
				  : 0;
	if (!errand->service)
		return DROP(NO_SERVICE);
	errand->hash = hb_hash_tuple(&root.secret, &tuple);
	errand->choice = table_choose(errand->service & HB_DIRECTORY_SERVICE, &tuple);
	return VERDICT_NONE;
}

static __always_inline int unusual_send(struct xdp_md *ctx, const struct errand *errand)
{
	__u32 id = schedule_unusual(errand->service, errand->choice, errand->hash, errand->kind);
	const struct datagram inner = { errand->length, errand->hash, errand->headers.ipv6 };

	return schedule_send_slowly(ctx, errand->service, errand->choice.slot, id, errand->kind,
				    &inner, ~0U);
}

/* `ipv6` is a constant. */
static __always_inline int unusual_begin_ip(struct xdp_md *ctx, struct errand *errand, __u32 tags,
					    bool ipv6)
{
	struct ethhdr *eth = frame_holding(ctx, ETH_HLEN + ip_header_size(ipv6));
	struct target target;

	if (!eth)
		return XDP_PASS;
	if (!target_find(&target, ip_destination(eth + 1, ipv6), ipv6))
		return ipv6 ? neighbour_answer_solicitation(ctx, tags) : XDP_PASS;
	errand->local = target.vip->local;
	errand->length = ip_length(eth + 1, ipv6);
	if (!frame_has_packet(ctx, errand->length))
		return DROP(MALFORMED);
	return headers_read(ctx, &errand->headers, ETH_HLEN, errand->length, ipv6);
}

/* Reads the headers of a packet for a VIP. Any other frame gets its verdict. */
__noinline int unusual_begin(struct xdp_md *ctx, struct errand *errand, __u32 tags)
{
	const struct ethhdr *eth = frame_holding(ctx, ETH_HLEN);

	if (!eth || !errand)
		return XDP_PASS;
	if (frame_type(eth) == bpf_htons(ETH_P_ARP))
		return neighbour_answer_arp(ctx, tags);
	return frame_type(eth) == ip_ethertype(true) ? unusual_begin_ip(ctx, errand, tags, true)
						     : unusual_begin_ip(ctx, errand, tags, false);
}

/*
 * `verdict` is the fast path's: VERDICT_UNUSUAL, or VERDICT_OVERSIZE for a packet it has scheduled.
 */
__noinline int unusual_handle(struct xdp_md *ctx, int verdict, __u32 tags)
{
	struct errand *errand = array_at(&hb_errands, frame_replay(ctx) != NULL);
	int early;

	if (!errand)
		return DROP(MALFORMED);
	*errand = (struct errand){ 0 };
	early = unusual_begin(ctx, errand, tags) ?: unusual_read(ctx, errand, tags);
	early = early ?: unusual_choose(errand);
	if (early != VERDICT_NONE)
		return early >= VERDICT_DROP_BASE ? target_unclaimed(errand->local, early) : early;
	if (verdict == VERDICT_UNUSUAL)
		verdict = unusual_send(ctx, errand);
	if (verdict >= VERDICT_OVERSIZE)
		return oversize_handle(ctx, errand, verdict - VERDICT_OVERSIZE);
	if (errand->error && (verdict == XDP_TX || verdict == XDP_REDIRECT))
		count_event(HB_EVENT_ICMP_STEERED);
	return verdict;
}
