/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The receiver, at tc ingress on a backend. It takes the tunnel headers off what a balancer sent,
 * so that the stack sees the client's packet arrive on the same device.
 */
#pragma once

#include "lib/tc_once.h"
#include "receiver/ecn.h"
#include "receiver/mss_clamp.h"
#include "receiver/pass_on.h"
#include "receiver/socket_lookup.h"

#include <linux/if_packet.h>
#include <linux/pkt_cls.h>

/* <sys/socket.h> does not compile for BPF. */
#define AF_INET 2
#define AF_INET6 10

#define VLAN_ID_MASK 0xfff
/* Of GUE's first byte. The bits above it are the variant and the control bit. */
#define GUE_HLEN_MASK 0x1f
#define GUE_VARIANT_SHIFT 6

enum wrapping {
	WRAPPING_NONE,
	WRAPPING_IPIP,
	WRAPPING_GRE,
	WRAPPING_UDP, /* GUE, or FOU, which is GUE's variant 1 */
};

struct tunnel {
	struct ip_packet outer;
	struct ip_packet inner;
	enum wrapping wrapping;
	__u32 overhead; /* bytes from the outer IP header to the inner one */
	__u8 inner_protocol;
	bool checksum_ok; /* of the outer header, without options */
	__u8 options; /* the size of GUE's */
};

struct gue_headers {
	struct udphdr udp;
	struct gue_header gue;
};

/* A tagged frame is left to the receiver on its VLAN's device, which sees it untagged. */
static __always_inline bool frame_is_ours(const struct __sk_buff *skb)
{
	return skb->pkt_type == PACKET_HOST &&
	       !(skb->vlan_present && (skb->vlan_tci & VLAN_ID_MASK));
}

static __always_inline bool outer_read(struct __sk_buff *skb, struct tunnel *tunnel)
{
	bool ipv6 = skb->protocol == bpf_htons(ETH_P_IPV6);
	union ip_header header;

	if (skb->protocol != ip_ethertype(ipv6) ||
	    !skb_load_ip(skb, ETH_HLEN, ipv6, &tunnel->outer, &header))
		return false;
	tunnel->checksum_ok = ipv6 || !checksum_finish(checksum_sum(&header, sizeof(header.v4)));
	return !tunnel->outer.offset;
}

/*
 * Whether the host would route the packet on, to a guest for instance. The routing table is asked
 * because a list of the host's addresses would go stale under DHCP or SLAAC. It is not inlined,
 * so that the request is not in the deepest chain of calls.
 */
__noinline int outer_is_in_transit(struct __sk_buff *skb, const struct ip_packet *outer)
{
	struct bpf_fib_lookup route = { .ifindex = skb->ifindex };
	long result;

	if (!outer)
		return false;
	route.family = ip_is_ipv6(outer) ? AF_INET6 : AF_INET;
	__builtin_memcpy(route.ipv6_src, outer->source.word, sizeof(route.ipv6_src));
	__builtin_memcpy(route.ipv6_dst, outer->destination.word, sizeof(route.ipv6_dst));
	result = bpf_fib_lookup(skb, &route, sizeof(route), 0);
	return result != BPF_FIB_LKUP_RET_NOT_FWDED && result != BPF_FIB_LKUP_RET_FWD_DISABLED;
}

static __always_inline bool outer_is_sound(const struct __sk_buff *skb,
					   const struct ip_packet *outer)
{
	return outer->header_size == ip_header_size(ip_is_ipv6(outer)) && !ip_is_fragment(outer) &&
	       ETH_HLEN + outer->length <= skb->len;
}

static __always_inline bool gue_is_addressed(struct __sk_buff *skb, const struct ip_packet *outer)
{
	const struct rx_state *state = state_get();
	struct udphdr udp;

	if (!state || bpf_skb_load_bytes(skb, ETH_HLEN + outer->header_size, &udp, sizeof(udp)))
		return false;
	for (int i = 0; i < RX_PORTS_MAX && state->gue_ports[i]; i++)
		if (state->gue_ports[i] == udp.dest)
			return true;
	return false;
}

/* The UDP checksum is not read: the balancer sends none, and the inner packet has its own. */
static __always_inline bool gue_parse(struct __sk_buff *skb, struct tunnel *tunnel)
{
	struct gue_headers headers;
	__u8 first;

	if (bpf_skb_load_bytes(skb, ETH_HLEN + tunnel->overhead, &headers, sizeof(headers)) ||
	    tunnel->overhead + bpf_ntohs(headers.udp.len) != tunnel->outer.length)
		return false;
	first = headers.gue.variant_and_length;
	/* Variant 1 has no GUE header: these are the top bits of the IP version, 4 or 6. */
	if (first >> GUE_VARIANT_SHIFT == 1) {
		tunnel->overhead += sizeof(headers.udp);
		tunnel->inner_protocol = first >> 4 == 6 ? IPPROTO_IPV6 : IPPROTO_IPIP;
		return true;
	}
	tunnel->options = 4 * (first & GUE_HLEN_MASK);
	tunnel->overhead += sizeof(headers) + tunnel->options;
	tunnel->inner_protocol = headers.gue.protocol;
	return !(first & ~GUE_HLEN_MASK);
}

static __always_inline bool gre_parse(struct __sk_buff *skb, struct tunnel *tunnel)
{
	struct gre_header gre;

	if (bpf_skb_load_bytes(skb, ETH_HLEN + tunnel->overhead, &gre, sizeof(gre)) || gre.flags)
		return false;
	tunnel->overhead += sizeof(gre);
	tunnel->inner_protocol = gre.protocol == ip_ethertype(true) ? IPPROTO_IPV6 : IPPROTO_IPIP;
	return gre.protocol == ip_ethertype(true) || gre.protocol == ip_ethertype(false);
}

static __always_inline enum wrapping tunnel_classify(struct __sk_buff *skb,
						     const struct ip_packet *outer)
{
	switch (outer->protocol) {
	case IPPROTO_IPIP:
	case IPPROTO_IPV6:
		return WRAPPING_IPIP;
	case IPPROTO_GRE:
		return WRAPPING_GRE;
	case IPPROTO_UDP:
		return gue_is_addressed(skb, outer) ? WRAPPING_UDP : WRAPPING_NONE;
	default:
		return WRAPPING_NONE;
	}
}

/*
 * The inner packet must fill the tunnel exactly. TCP segments that GRO has merged do, as it
 * rewrites both lengths; merged UDP datagrams, each with headers of its own, do not.
 */
static __always_inline bool tunnel_parse(struct __sk_buff *skb, struct tunnel *tunnel)
{
	struct ip_packet *inner = &tunnel->inner;

	tunnel->overhead = tunnel->outer.header_size;
	tunnel->inner_protocol = tunnel->outer.protocol;
	tunnel->options = 0;
	if ((tunnel->wrapping == WRAPPING_UDP && !gue_parse(skb, tunnel)) ||
	    (tunnel->wrapping == WRAPPING_GRE && !gre_parse(skb, tunnel)))
		return false;
	if (tunnel->inner_protocol != IPPROTO_IPIP && tunnel->inner_protocol != IPPROTO_IPV6)
		return false;
	return skb_read_ip(skb, ETH_HLEN + tunnel->overhead, tunnel->inner_protocol == IPPROTO_IPV6,
			   inner) &&
	       inner->length >= inner->header_size &&
	       tunnel->overhead + inner->length == tunnel->outer.length;
}

/*
 * Before Linux 6.3 only bpf_skb_change_proto() can tell the stack that the family changed. It also
 * adds or takes away the difference between the two headers' sizes.
 */
static __always_inline long tunnel_strip(struct __sk_buff *skb, const struct tunnel *tunnel)
{
	bool ipv6 = ip_is_ipv6(&tunnel->inner);
	__be16 ethertype = ip_ethertype(ipv6);
	__s32 excess = (__s32)tunnel->overhead;

	if (ipv6 != ip_is_ipv6(&tunnel->outer)) {
		if (bpf_skb_change_proto(skb, ethertype, 0) ||
		    bpf_skb_store_bytes(skb, 2 * ETH_ALEN, &ethertype, sizeof(ethertype), 0))
			return -1;
		excess += (__s32)ip_header_size(ipv6) - tunnel->outer.header_size;
	}
	/*
	 * FIXED_GSO keeps the segment size of a packet that GRO merged. The helper also forgets
	 * that the NIC verified the outer checksum, so the stack verifies the inner one.
	 */
	return bpf_skb_adjust_room(skb, -excess, BPF_ADJ_ROOM_MAC, BPF_F_ADJ_ROOM_FIXED_GSO);
}

/* The marks follow RFC 6040, section 4.2. */
static __always_inline enum rx_counter tunnel_unwrap(struct __sk_buff *skb,
						     const struct tunnel *tunnel)
{
	__u8 outer = tunnel->outer.class & ECN_MASK;
	__u8 inner = tunnel->inner.class & ECN_MASK;
	bool remark = outer == ECN_CE ? inner != ECN_CE : outer == ECN_ECT_1 && inner == ECN_ECT_0;

	if (outer == ECN_CE && inner == ECN_NOT_ECT)
		return RX_CONGESTED;
	if (tunnel_strip(skb, tunnel) ||
	    (remark && ip_write_ecn(skb, ETH_HLEN, ip_is_ipv6(&tunnel->inner), outer)))
		return RX_FAILED;
	/* Only a UDP tunnel's outer header varies by flow. The others' hash must be recomputed. */
	if (tunnel->wrapping != WRAPPING_UDP)
		bpf_set_hash_invalid(skb);
	return RX_UNWRAPPED;
}

static __always_inline enum rx_counter tunnel_receive(struct __sk_buff *skb, struct tunnel *tunnel)
{
	bool ipv6 = ip_is_ipv6(&tunnel->outer);
	struct hb_hops hops = { 0 };
	__u32 *overhead;
	__u32 most;

	if (!address_is_trusted(&tunnel->outer.source))
		return sighting_note(RX_UNTRUSTED_SOURCE, &tunnel->outer.source);
	if (!tunnel->checksum_ok || !outer_is_sound(skb, &tunnel->outer) ||
	    !tunnel_parse(skb, tunnel))
		return RX_MALFORMED;
	overhead = bpf_map_lookup_elem(&rx_vips, &tunnel->inner.destination);
	if (!overhead)
		return sighting_note(RX_UNKNOWN_VIP, &tunnel->inner.destination);
	most = tunnel->overhead;
	if (hops_read(skb, tunnel->options, ipv6, &hops))
		most += hb_hops_size(HB_HOPS_MAX, ipv6) - tunnel->options;
	else
		hops.count = 0;
	if (*overhead < most)
		*overhead = most;
	if (hops.next < hops.count &&
	    !owner_takes(skb, &tunnel->inner, ETH_HLEN + tunnel->overhead))
		return hops_pass_on(skb, hops.next, hops.count, &tunnel->outer.destination)
			       ?: tunnel_unwrap(skb, tunnel);
	return tunnel_unwrap(skb, tunnel);
}

/* TC_ACT_UNSPEC lets the device's later filters run. */
static __always_inline int receiver_finish(struct __sk_buff *skb, __u32 outcome)
{
	counter_add(outcome);
	if (outcome == RX_PASSED_ON) {
		tc_forget_visit(skb);
		return bpf_redirect_neigh(skb->ifindex, NULL, 0, 0);
	}
	return outcome == RX_CONGESTED || outcome == RX_FAILED ? TC_ACT_SHOT : TC_ACT_UNSPEC;
}

SEC("tc")
int halbach_rx(struct __sk_buff *skb)
{
	struct tunnel tunnel;

	if (!frame_is_ours(skb) || !outer_read(skb, &tunnel))
		return TC_ACT_UNSPEC;
	tunnel.wrapping = tunnel_classify(skb, &tunnel.outer);
	if (tunnel.wrapping == WRAPPING_NONE || outer_is_in_transit(skb, &tunnel.outer) ||
	    !tc_is_first_visit(skb, RX_MAGIC))
		return TC_ACT_UNSPEC;
	return receiver_finish(skb, tunnel_receive(skb, &tunnel));
}

SEC("tc")
int halbach_tx(struct __sk_buff *skb)
{
	clamp_handle(skb);
	return TC_ACT_UNSPEC;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
