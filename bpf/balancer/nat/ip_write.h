/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * NAT's IP headers, in either family (RFC 7915). They have no options, and no extension header but
 * a fragment's.
 */
#pragma once

#include "balancer/counters.h"
#include "balancer/nat/nat_ctx.h"
#include "lib/tunnel.h"

/* An IPv6 sender goes no lower than 1280, so up to there IPv4's routers must fragment. */
#define DF_CLEAR_MAX (IPV6_MIN_MTU - sizeof(struct ipv6hdr) + sizeof(struct iphdr))

static __always_inline __u32 ip_out_header_size(const struct ip_packet *in, bool ipv6)
{
	return ip_header_size(ipv6) + (ipv6 && ip_is_fragment(in) ? sizeof(struct extension) : 0);
}

/* For a whole packet that was IPv6. */
static __always_inline void ipv4_choose_df(struct ip_packet *ip)
{
	ip->may_fragment = ip->length <= DF_CLEAR_MAX;
	ip->id = ip->may_fragment ? bpf_get_prandom_u32() : 0;
}

/* Completes `nat->out`, which has its addresses, for the same payload as `in`. */
__noinline int ip_translate(struct nat_ctx *nat, const struct ip_packet *in, __u32 payload)
{
	struct ip_packet *out;

	if (!nat || !in || !nat_is_on())
		return 0;
	out = &nat->out;
	out->header_size = ip_out_header_size(in, ip_is_ipv6(out));
	out->length = out->header_size + payload;
	out->offset = in->offset;
	out->more = in->more;
	out->may_fragment = in->may_fragment;
	out->protocol = nat->flow.protocol;
	out->class = in->class;
	out->id = in->id;
	/* Many senders share the new addresses, so their ids must be told apart. */
	if (ip_is_fragment(in))
		out->id += (ip_is_ipv6(out) ? 0 : in->id >> 16) + (__u16)nat->session.inner_ports;
	else if (ip_is_ipv6(in) && !ip_is_ipv6(out))
		ipv4_choose_df(out);
	return 0;
}

/* A header that came damaged stays so, as on the fast path. */
static __always_inline void ipv4_build(struct iphdr *v4, const struct ip_packet *ip, __u8 ttl,
				       __u32 damage)
{
	*(__be32 *)v4 = bpf_htonl(IP_VERSION_AND_SIZE << 24 | ip->class << 16 | (__u16)ip->length);
	v4->id = ip->id;
	v4->frag_off = bpf_htons(ip->offset / 8 | is_nonzero(ip->more) * IP_MF |
				 (1 - is_nonzero(ip->may_fragment)) * IP_DF);
	v4->ttl = ttl;
	v4->protocol = ip->protocol;
	v4->check = 0;
	v4->saddr = ip->source.word[0];
	v4->daddr = ip->destination.word[0];
	v4->check = checksum_finish(checksum_sum(v4, sizeof(*v4)) + damage);
}

/* If it is a fragment, there is room for that header after it. */
static __always_inline void ipv6_build(struct ipv6hdr *v6, const struct ip_packet *ip, __u8 ttl,
				       __be32 label)
{
	*(__be32 *)v6 = bpf_htonl(6U << 28 | ip->class << 20) | label;
	v6->payload_len = bpf_htons(ip->length - sizeof(*v6));
	v6->nexthdr = ip_is_fragment(ip) ? IPPROTO_FRAGMENT : ip->protocol;
	v6->hop_limit = ttl;
	header_copy(&v6->saddr, ip->source.word, sizeof(v6->saddr));
	header_copy(&v6->daddr, ip->destination.word, sizeof(v6->daddr));
	if (ip_is_fragment(ip))
		*(struct extension *)(v6 + 1) =
			(struct extension){ ip->protocol,
					    .fragment = bpf_htons(ip->offset | ip->more), ip->id };
}

/*
 * Writes the header of `nat->out` at that offset in the frame, with the flow label of `first_word`
 * as it came. Returns whether it could.
 */
__noinline int ip_write(struct xdp_md *ctx, struct nat_ctx *nat, __u32 offset, __u32 ttl,
			__be32 first_word)
{
	if (!nat || !nat_is_on())
		return false;
	if (ip_is_ipv6(&nat->out))
		ipv6_build((void *)nat->scratch, &nat->out, ttl,
			   nat->flow.ipv6 ? first_word & bpf_htonl(IPV6_FLOW_LABEL) : 0);
	else
		ipv4_build((void *)nat->scratch, &nat->out, ttl, nat->damage);
	return frame_store(ctx, offset, nat->scratch, nat->out.header_size, sizeof(nat->scratch));
}

static __always_inline bool ip_write_outer(struct xdp_md *ctx, struct nat_ctx *nat)
{
	return ip_write(ctx, nat, ETH_HLEN, nat->ttl, *(__be32 *)&nat->header);
}

/*
 * Makes room so that what is `before` bytes into the packet comes to be `after` bytes in, ends the
 * packet at `length`, and writes the Ethernet header.
 */
static __always_inline enum hb_drop frame_reshape(struct xdp_md *ctx, const struct nat_ctx *nat,
						  __u32 before, __u32 after, __u32 length)
{
	struct ethhdr *eth;

	if (before != after && bpf_xdp_adjust_head(ctx, before - after))
		return before < after ? headroom_lacks(ctx) : HB_DROP_UNTRANSLATABLE;
	eth = frame_resize(ctx, ETH_HLEN + length) ? NULL : frame_holding(ctx, ETH_HLEN);
	if (!eth)
		return HB_DROP_MALFORMED;
	header_copy(eth, nat->macs, sizeof(nat->macs));
	eth->h_proto = ip_ethertype(ip_is_ipv6(&nat->out));
	return HB_DROP_NONE;
}
