/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Gives a whole TCP or UDP packet with no options its new addresses and ports, in either family. */
#pragma once

#include "balancer/nat/ip_write.h"
#include "balancer/transport.h"

/* What changing one word adds to a checksum's complement. */
static __always_inline __u64 word_replace(__be32 *word, __be32 after)
{
	__u32 before = *word;

	*word = after;
	return (__u64)after + (__u32)~before;
}

static __always_inline __sum16 checksum_adjust(__sum16 checksum, __u64 change)
{
	change += (__u16)~checksum;
	return checksum_finish((change & 0xffff) + (change >> 16));
}

/* The frame gets the addresses and ports of `to`, whose family and protocol are constants. */
static __always_inline void express_translate(struct ethhdr *eth, const __u8 *macs,
					      struct hb_tuple to)
{
	void *ip = eth + 1;
	void *header = ip + ip_header_size(to.ipv6);
	__u64 change = 0;

	for (int i = 0; i < (to.ipv6 ? 4 : 1); i++)
		change += word_replace(&ip_source(ip, to.ipv6)[i], to.source[i]) +
			  word_replace(&ip_destination(ip, to.ipv6)[i], to.destination[i]);
	if (to.ipv6) {
		((struct ipv6hdr *)ip)->hop_limit--;
	} else {
		struct iphdr *v4 = ip;

		v4->ttl--;
		v4->check = checksum_adjust(v4->check, change + (__u16)~bpf_htons(0x100));
	}
	change += word_replace(header, to.ports);
	if (to.protocol == IPPROTO_TCP) {
		struct tcphdr *tcp = header;

		tcp->check = checksum_adjust(tcp->check, change);
	} else {
		struct udphdr *udp = header;

		if (udp->check)
			udp->check = checksum_adjust(udp->check, change) ?: 0xffff;
	}
	header_copy(eth, macs, MACS_SIZE);
}

/* An address as sessions, sources and paths hold it, for a global function. */
struct address_words {
	__be32 word[4];
};

/* What express_change_family() needs beside addresses. */
static __always_inline __u64 family_change_pack(__u32 ports, __u32 mtu, __u32 protocol)
{
	return (__u64)ports << 32 | (__u16)mtu << 16 | protocol;
}

/* `to` has the new addresses and ports. `protocol` and `to_ipv6` are constants. */
static __always_inline bool family_change(struct xdp_md *ctx, struct hb_tuple to,
					  const struct macs *macs, __u32 mtu, __u32 protocol,
					  bool to_ipv6)
{
	const int growth = ip_header_size(to_ipv6) - ip_header_size(!to_ipv6);
	const __u32 check_at = protocol == IPPROTO_TCP ? offsetof(struct tcphdr, check)
						       : offsetof(struct udphdr, check);
	const __u32 reach = ETH_HLEN + check_at + sizeof(__sum16);
	struct ethhdr *eth = frame_holding(ctx, reach + ip_header_size(!to_ipv6));
	struct ip_packet out = { .protocol = protocol };
	__u64 change = to.ports;
	void *ip = eth + 1;
	__sum16 *check;
	void *header;
	__u8 ttl;

	if (!eth || (__u64)(frame_end(ctx) - frame_start(ctx)) + growth > ETH_HLEN + mtu)
		return false;
	header = ip + ip_header_size(!to_ipv6);
	out.length = ip_length(ip, !to_ipv6) + growth;
	/* The pipeline deals with a missing checksum, and with a damaged IPv4 header. */
	if (out.length > mtu || !*(__sum16 *)(header + check_at) ||
	    (to_ipv6 && checksum_finish(checksum_sum(ip, sizeof(struct iphdr)))))
		return false;
	out.class = ip_class(ip, !to_ipv6);
	ttl = (to_ipv6 ? ((struct iphdr *)ip)->ttl : ((struct ipv6hdr *)ip)->hop_limit) - 1;
	change += ~*(__u32 *)header;
	for (int i = 0; i < (to_ipv6 ? 2 : 8); i++)
		change += ~ip_source(ip, !to_ipv6)[i];
	/* Or the compiler puts the sum off, and keeps all its terms on the stack. */
	opaque(change);
	if (bpf_xdp_adjust_head(ctx, -growth) ||
	    !(eth = frame_holding(ctx, reach + ip_header_size(to_ipv6))))
		return false;
	for (int i = 0; i < (to_ipv6 ? 4 : 1); i++) {
		out.source.word[i] = to.source[i];
		out.destination.word[i] = to.destination[i];
		change += (__u64)to.source[i] + to.destination[i];
	}
	opaque(change);
	if (to_ipv6) {
		ipv6_build((void *)(eth + 1), &out, ttl, 0);
	} else {
		ipv4_choose_df(&out);
		ipv4_build((void *)(eth + 1), &out, ttl, 0);
	}
	header = (void *)(eth + 1) + ip_header_size(to_ipv6);
	*(__u32 *)header = to.ports;
	check = header + check_at;
	*check = checksum_adjust(*check, change);
	if (protocol == IPPROTO_UDP && !*check)
		*check = 0xffff;
	header_copy(eth, macs, sizeof(*macs));
	eth->h_proto = ip_ethertype(to_ipv6);
	return true;
}

/* Here only `to_ipv6` is a constant. */
static __always_inline bool family_change_any(struct xdp_md *ctx,
					      const struct address_words *source,
					      const struct address_words *destination,
					      const struct macs *macs, __u64 packed, bool to_ipv6)
{
	const __u32 mtu = (__u32)packed >> 16;
	struct hb_tuple to;

	if (!nat_is_on() || !source || !destination || !macs)
		return false;
	to = (struct hb_tuple){ source->word, destination->word, .ports = packed >> 32 };
	return (__u8)packed == IPPROTO_TCP
		       ? family_change(ctx, to, macs, mtu, IPPROTO_TCP, to_ipv6)
		       : family_change(ctx, to, macs, mtu, IPPROTO_UDP, to_ipv6);
}

__noinline int family_change_to_ipv4(struct xdp_md *ctx, const struct address_words *source,
				     const struct address_words *destination,
				     const struct macs *macs, __u64 packed)
{
	return family_change_any(ctx, source, destination, macs, packed, false);
}

__noinline int family_change_to_ipv6(struct xdp_md *ctx, const struct address_words *source,
				     const struct address_words *destination,
				     const struct macs *macs, __u64 packed)
{
	return family_change_any(ctx, source, destination, macs, packed, true);
}

/*
 * `packed` is from family_change_pack(), and `ipv6` is the packet's as it came. Returns whether it
 * has changed the frame.
 */
static __always_inline bool express_change_family(struct xdp_md *ctx, const void *source,
						  const void *destination, const void *macs,
						  __u64 packed, bool ipv6)
{
	return ipv6 ? family_change_to_ipv4(ctx, source, destination, macs, packed)
		    : family_change_to_ipv6(ctx, source, destination, macs, packed);
}
