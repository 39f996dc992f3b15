/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Turns a packet into its answer: an echo reply, or an error. */
#pragma once

#include "balancer/counters.h"
#include "balancer/frame_sum.h"
#include "balancer/rate.h"
#include "lib/icmp.h"

/* Enough for a sender to find its socket, or its QUIC connection. */
#define QUOTE_SIZE 256

/* Errors a second (RFC 1812, 4.3.2.8). One sender cannot use up what the others need. */
#define ERRORS_PER_SENDER 1000
#define ERRORS_IN_ALL 5000
#define ERROR_SENDER_GROUPS 256

/* The last is for all senders together. */
ARRAY_MAP(sizeof(struct hb_rate), ERROR_SENDER_GROUPS + 1, BPF_F_MMAPABLE)
error_rates SEC(".maps");

/* Not "this host", loopback, a group or a reserved address (RFC 1812, 4.3.2.7; RFC 4443, 2.4). */
static __always_inline bool address_is_a_host(const __be32 *address, bool ipv6)
{
	__u8 first = *(const __u8 *)address;

	if (ipv6)
		return first != 0xff &&
		       (address[0] | address[1] | address[2] | (address[3] & ~bpf_htonl(1)));
	return first && first != 127 && first < 224;
}

/* Only one host may answer, and only to one other host. */
static __always_inline bool reply_is_allowed(struct ethhdr *eth, bool ipv6)
{
	const __be32 *source = ip_source(eth + 1, ipv6);

	return !((eth->h_dest[0] | eth->h_source[0]) & 1) && address_is_a_host(source, ipv6) &&
	       !address_equal(source, ip_destination(eth + 1, ipv6), ipv6);
}

/* An IPv6 sender is its /64. */
static __always_inline bool error_is_within_rate(const __be32 *source, bool ipv6)
{
	__u32 group = hb_cache_hash(&(__be32){ ipv6 ? source[0] + source[1] : source[0] }, false);
	__u32 second = clock_windows() / WINDOWS_PER_SECOND;

	return rate_allows(array_at(&error_rates, group % ERROR_SENDER_GROUPS), second,
			   ERRORS_PER_SENDER) &&
	       rate_allows(array_at(&error_rates, ERROR_SENDER_GROUPS), second, ERRORS_IN_ALL);
}

/* Writes the headers of a reply to the packet at `asked`, which may be the same place. */
static __always_inline void reply_address(struct ethhdr *eth, struct ethhdr *asked, __u8 protocol,
					  __u16 payload_size, bool ipv6)
{
	const __u32 address_size = ipv6 ? 16 : 4;
	struct ethhdr link = *asked;
	__be32 client[4];
	__be32 vip[4];

	__builtin_memcpy(client, ip_source(asked + 1, ipv6), address_size);
	__builtin_memcpy(vip, ip_destination(asked + 1, ipv6), address_size);
	__builtin_memcpy(eth->h_dest, link.h_source, ETH_ALEN);
	__builtin_memcpy(eth->h_source, link.h_dest, ETH_ALEN);
	eth->h_proto = link.h_proto;
	if (ipv6)
		*(struct ipv6hdr *)(eth + 1) =
			(struct ipv6hdr){ .version = 6,
					  .payload_len = bpf_htons(payload_size),
					  .nexthdr = protocol,
					  .hop_limit = DEFAULT_TTL };
	else
		*(struct iphdr *)(eth + 1) =
			(struct iphdr){ .version = 4,
					.ihl = 5,
					.tot_len = bpf_htons(sizeof(struct iphdr) + payload_size),
					.frag_off = bpf_htons(IP_DF),
					.ttl = DEFAULT_TTL,
					.protocol = protocol };
	__builtin_memcpy(ip_source(eth + 1, ipv6), vip, address_size);
	__builtin_memcpy(ip_destination(eth + 1, ipv6), client, address_size);
	if (!ipv6)
		((struct iphdr *)(eth + 1))->check =
			checksum_finish(checksum_sum(eth + 1, sizeof(struct iphdr)));
}

/*
 * The reply has no options or extension headers; `options` is their size. The checksum is adjusted,
 * not made anew, so a damaged request gets a reply that fails it too.
 */
static __always_inline enum hb_drop reply_to_ping(struct xdp_md *ctx, __u32 options, bool ipv6)
{
	const __u32 size = ETH_HLEN + ip_header_size(ipv6);
	__u8 headers[ETH_HLEN + sizeof(struct ipv6hdr)];
	struct icmp_header *icmp;
	struct ethhdr *eth;
	__u16 before;

	if (options &&
	    (bpf_xdp_load_bytes(ctx, 0, headers, size) || bpf_xdp_adjust_head(ctx, options) ||
	     bpf_xdp_store_bytes(ctx, 0, headers, size)))
		return HB_DROP_MALFORMED;
	eth = frame_holding(ctx, size + sizeof(*icmp));
	if (!eth || !reply_is_allowed(eth, ipv6))
		return HB_DROP_MALFORMED;
	icmp = (void *)eth + size;
	before = *(__u16 *)icmp;
	reply_address(eth, eth, icmp_protocol(ipv6),
		      ip_length(eth + 1, ipv6) - ip_header_size(ipv6) - options, ipv6);
	icmp->type = icmp_echo_reply(ipv6);
	checksum_replace(&icmp->checksum, before, *(__u16 *)icmp);
	/* The same number, but the only one that is valid if all else is zero. */
	icmp->checksum = icmp->checksum ?: 0xffff;
	count_event(HB_EVENT_PINGS_ANSWERED);
	return HB_DROP_NONE;
}

/*
 * Quotes the packet after `error`. If it may not, it gives `otherwise`. `ipv6` is a constant, here
 * as above.
 */
static __always_inline enum hb_drop reply_with_error(struct xdp_md *ctx, struct icmp_header error,
						     enum hb_drop otherwise, bool ipv6)
{
	const int push = ip_header_size(ipv6) + sizeof(struct icmp_header);
	const __u32 headers = ETH_HLEN + ip_header_size(ipv6);
	struct ethhdr *eth = frame_holding(ctx, headers);
	struct icmp_header *icmp;
	__u32 quoted;
	__u32 sum;

	if (!eth || !reply_is_allowed(eth, ipv6) ||
	    !error_is_within_rate(ip_source(eth + 1, ipv6), ipv6))
		return otherwise;
	quoted = ip_length(eth + 1, ipv6) < QUOTE_SIZE ? ip_length(eth + 1, ipv6) : QUOTE_SIZE;
	sum = frame_sum_block(ctx, ETH_HLEN, quoted);
	if (bpf_xdp_adjust_head(ctx, -push))
		return headroom_lacks(ctx);
	eth = frame_resize(ctx, push + ETH_HLEN + quoted) ? NULL
							  : frame_holding(ctx, push + headers);
	if (!eth)
		return otherwise;
	reply_address(eth, (void *)eth + push, icmp_protocol(ipv6), sizeof(error) + quoted, ipv6);
	icmp = (void *)(eth + 1) + ip_header_size(ipv6);
	*icmp = error;
	icmp->checksum =
		checksum_finish(sum + checksum_sum(icmp, sizeof(*icmp)) +
				(ipv6 ? icmp6_pseudo_sum(eth + 1, sizeof(error) + quoted) : 0));
	return HB_DROP_NONE;
}

static __always_inline enum hb_drop reply_too_big(struct xdp_md *ctx, __u32 mtu, bool ipv6)
{
	const struct icmp_header error = { .type = ipv6 ? ICMP6_TOO_BIG : ICMP_UNREACHABLE,
					   .code = ipv6 ? 0 : ICMP_FRAGMENTATION_NEEDED,
					   .rest = bpf_htonl(mtu) };
	struct ethhdr *eth = frame_holding(ctx, ETH_HLEN + ip_header_size(ipv6));
	enum hb_drop drop;

	if (!eth || ip_length(eth + 1, ipv6) < QUOTE_SIZE)
		return HB_DROP_TOO_BIG;
	drop = reply_with_error(ctx, error, HB_DROP_TOO_BIG, ipv6);
	if (drop == HB_DROP_NONE)
		count_event(HB_EVENT_TOO_BIG_SENT);
	return drop;
}

static __always_inline enum hb_drop reply_port_unreachable(struct xdp_md *ctx, bool ipv6)
{
	const struct icmp_header error = {
		.type = ipv6 ? ICMP6_UNREACHABLE : ICMP_UNREACHABLE,
		.code = ipv6 ? ICMP6_PORT_UNREACHABLE : ICMP_PORT_UNREACHABLE,
	};

	return reply_with_error(ctx, error, HB_DROP_NO_BACKEND, ipv6);
}
