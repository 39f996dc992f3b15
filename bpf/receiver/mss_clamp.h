/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Lowers the MSS in a VIP's SYN-ACKs, so that the client's segments still fit once they are
 * wrapped. The client may never hear an ICMP error that says so.
 */
#pragma once

#include "lib/skb.h"
#include "receiver/maps.h"

#define TCP_OPTION_MSS 2
#define TCP_OPTION_MSS_SIZE 4

/* Linux puts the MSS first, or after an MD5 or AO signature. Either way it starts a word. */
struct mss_option {
	__u8 kind;
	__u8 size;
	__be16 mss;
};

#define TCP_OPTION_NOP 1
#define TCP_OPTION_WORDS 10

/* The largest segment that fits the tunnel to the packet's source, or 0 if that is no VIP. */
static __always_inline __u32 clamp_limit(struct __sk_buff *skb, const struct ip_packet *ip)
{
	const __u32 *overhead = bpf_map_lookup_elem(&rx_vips, &ip->source);
	const struct rx_state *state = state_get();
	__u32 mtu = 0;

	if (!overhead || !*overhead || !state)
		return 0;
	bpf_check_mtu(skb, state->ifindex, &mtu, 0, 0);
	if (state->mtu)
		mtu = state->mtu;
	return mtu ? mtu - *overhead - ip_header_size(ip_is_ipv6(ip)) - sizeof(struct tcphdr) : 0;
}

static __always_inline void clamp_options(struct __sk_buff *skb, __u32 tcp, __u32 end, __u32 limit)
{
	__u32 at = tcp + sizeof(struct tcphdr);
	struct mss_option option;

	for (int i = 0; i < TCP_OPTION_WORDS && at + sizeof(option) <= end; i++) {
		if (bpf_skb_load_bytes(skb, at, &option, sizeof(option)))
			return;
		if (option.kind == TCP_OPTION_MSS && option.size == TCP_OPTION_MSS_SIZE) {
			__be16 lower = bpf_htons(limit);

			if (bpf_ntohs(option.mss) > limit && !(at % 2) &&
			    !bpf_skb_store_bytes(skb, at + offsetof(struct mss_option, mss), &lower,
						 sizeof(lower), 0))
				bpf_l4_csum_replace(skb, tcp + offsetof(struct tcphdr, check),
						    option.mss, lower, sizeof(lower));
			return;
		}
		at += option.kind == TCP_OPTION_NOP ? 1 : option.size;
	}
}

static __always_inline void clamp_handle(struct __sk_buff *skb)
{
	bool ipv6 = skb->protocol == bpf_htons(ETH_P_IPV6);
	struct ip_packet ip;
	struct tcphdr tcp;
	__u32 limit;
	__u32 start;

	/* Most of a server's packets are GSO packets, and a SYN-ACK never is. */
	if (skb->gso_size || skb->protocol != ip_ethertype(ipv6) ||
	    !skb_read_ip(skb, ETH_HLEN, ipv6, &ip) || ip.protocol != IPPROTO_TCP ||
	    ip_is_fragment(&ip))
		return;
	start = ETH_HLEN + ip.header_size;
	if (bpf_skb_load_bytes(skb, start, &tcp, sizeof(tcp)) || !tcp.syn || !tcp.ack)
		return;
	limit = clamp_limit(skb, &ip);
	if (limit)
		clamp_options(skb, start, start + tcp.doff * 4, limit);
}
