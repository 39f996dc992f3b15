/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Answers ARP and neighbour solicitation for VIPs that are on-link, and so defends them against a
 * host that probes (RFC 5227, RFC 4862). All else goes to the stack, where the daemon hears it.
 */
#pragma once

#include "balancer/icmp_reply.h"
#include "balancer/packet_ctx.h"
#include "balancer/service_lookup.h"

#define ARP_ETHERNET 1
#define ARP_REQUEST 1
#define ARP_REPLY 2
#define ND_SOLICITATION 135
#define ND_ADVERTISEMENT 136
#define ND_HOP_LIMIT 255
#define ND_SOLICITED 0x40000000
#define ND_OVERRIDE 0x20000000
#define ND_OPTION_TARGET_MAC 2
#define ND_SIZE_MAX 96

struct arp_frame {
	struct ethhdr eth;
	__be16 hardware;
	__be16 protocol;
	__u8 hardware_size;
	__u8 protocol_size;
	__be16 operation;
	__u8 sender_mac[ETH_ALEN];
	__be32 sender;
	__u8 target_mac[ETH_ALEN];
	__be32 target;
} __attribute__((packed));

struct nd_message {
	struct icmp_header icmp;
	__be32 target[4];
};

struct nd_mac_option {
	__u8 type;
	__u8 size; /* in units of 8 bytes */
	__u8 mac[ETH_ALEN];
};

/* 1 + the index of the link that the frame came in on, or 0. `wanted` is as in struct hb_vip. */
__noinline int link_find(const struct xdp_md *ctx, __u32 tags, __u32 wanted)
{
	const struct hb_service_map *map = service_map_get();
	__u32 ingress = ctx->ingress_ifindex;

	for (__u32 index = 0; map && index < HB_LINKS_MAX && map->links[index].ports[0]; index++) {
		const struct hb_link *link = &map->links[index];
		__u32 others = 0;

		/* With no branches, which would keep the verifier busy. */
		opaque(wanted);
#pragma unroll
		for (int port = 0; port < HB_LINK_PORTS; port++) {
			others += is_nonzero(link->ports[port] ^ ingress);
			opaque(others);
		}
		if (!(others / HB_LINK_PORTS | (link->tags ^ tags) |
		      (is_nonzero(wanted ^ HB_LINK_ANY) & is_nonzero(wanted ^ (index + 1)))))
			return index + 1;
	}
	return 0;
}

/* The link that this frame came in on, if the VIP is to be answered for there. */
static __always_inline const struct hb_link *neighbour_link(const struct xdp_md *ctx,
							    const struct packet_ctx *pkt,
							    const __be32 *address, bool ipv6)
{
	struct hb_vip_match match;
	__u32 number;

	if (!vip_lookup(&match, address, ipv6) || !match.vip->link)
		return NULL;
	number = link_find(ctx, vlan_condense(pkt->tags), match.vip->link);
	return number ? &match.map->links[(number - 1) % HB_LINKS_MAX] : NULL;
}

static __always_inline enum step arp_answer(struct xdp_md *ctx, const struct packet_ctx *pkt)
{
	struct arp_frame *arp = frame_holding(ctx, sizeof(*arp));
	const struct hb_link *link;
	__be32 target;

	if (!arp || arp->hardware != bpf_htons(ARP_ETHERNET) ||
	    arp->protocol != bpf_htons(ETH_P_IP) || arp->hardware_size != ETH_ALEN ||
	    arp->protocol_size != sizeof(target) || arp->operation != bpf_htons(ARP_REQUEST))
		return STEP_PASS;
	target = arp->target;
	link = neighbour_link(ctx, pkt, &target, false);
	/* An announcement comes from a host that has taken the address itself. */
	if (!link || arp->sender == target || arp->sender_mac[0] & 1)
		return STEP_PASS;
	__builtin_memcpy(arp->eth.h_dest, arp->sender_mac, ETH_ALEN);
	__builtin_memcpy(arp->eth.h_source, link->mac, ETH_ALEN);
	arp->operation = bpf_htons(ARP_REPLY);
	__builtin_memcpy(arp->target_mac, arp->sender_mac, ETH_ALEN);
	arp->target = arp->sender;
	__builtin_memcpy(arp->sender_mac, link->mac, ETH_ALEN);
	arp->sender = target;
	count_event(HB_EVENT_NEIGHBOURS_ANSWERED);
	return STEP_REPLY;
}

/* Duplicate address detection has no source. */
static __always_inline bool nd_is_probe(struct ipv6hdr *ip)
{
	const __be32 *source = ip_source(ip, true);

	return !(source[0] | source[1] | source[2] | source[3]);
}

/* RFC 4861, 7.1.1. */
static __always_inline bool nd_is_solicitation(const struct xdp_md *ctx, struct ipv6hdr *ip,
					       const struct nd_message *message)
{
	__u32 size = bpf_ntohs(ip->payload_len);
	const void *end = frame_end(ctx);
	__u32 sum;

	if (message->icmp.type != ND_SOLICITATION || message->icmp.code || ip->version != 6 ||
	    ip->hop_limit != ND_HOP_LIMIT || size < sizeof(*message) || size > ND_SIZE_MAX ||
	    size % 8 || (nd_is_probe(ip) && *(__u8 *)ip_destination(ip, true) != 0xff))
		return false;
	sum = icmp6_pseudo_sum(ip, size);
	for (__u32 offset = 0; offset < ND_SIZE_MAX; offset += 8) {
		const void *words = (const void *)message + offset;

		/* The verifier of Linux 6.1 needs the constant bound, and a plain bounds check. */
		opaque(size);
		opaque(words);
		if (offset >= size)
			break;
		if (words + 8 > end)
			return false;
		sum += checksum_sum(words, 8);
	}
	return !checksum_finish(sum);
}

static __always_inline enum step nd_advertise(struct xdp_md *ctx, struct packet_ctx *pkt,
					      const struct hb_link *link)
{
	const __u32 size = sizeof(struct nd_message) + sizeof(struct nd_mac_option);
	const __u32 frame_size = ETH_HLEN + sizeof(struct ipv6hdr) + size;
	struct ethhdr *eth = frame_resize(ctx, frame_size) ? NULL : frame_holding(ctx, frame_size);
	struct nd_mac_option *option;
	struct nd_message *message;
	struct ipv6hdr *ip;
	bool probe;

	if (!eth)
		return packet_drop(pkt, HB_DROP_NO_HEADROOM);
	ip = (void *)(eth + 1);
	message = (void *)(ip + 1);
	option = (void *)(message + 1);
	probe = nd_is_probe(ip);
	/* A probe is answered to all nodes (RFC 4861, 7.2.4). */
	if (probe) {
		__builtin_memcpy(eth->h_source, "\x33\x33\0\0\0\1", ETH_ALEN);
		ip_source(ip, true)[0] = bpf_htonl(0xff020000);
		ip_source(ip, true)[3] = bpf_htonl(1);
	}
	/* Make it look like a request to the VIP and to this link, which the reply turns around. */
	__builtin_memcpy(eth->h_dest, link->mac, ETH_ALEN);
	__builtin_memcpy(ip_destination(ip, true), message->target, sizeof(message->target));
	reply_address(eth, eth, IPPROTO_ICMPV6, size, true);
	ip->hop_limit = ND_HOP_LIMIT;
	message->icmp =
		(struct icmp_header){ .type = ND_ADVERTISEMENT,
				      .rest = probe ? bpf_htonl(ND_OVERRIDE)
						    : bpf_htonl(ND_SOLICITED | ND_OVERRIDE) };
	*option = (struct nd_mac_option){ .type = ND_OPTION_TARGET_MAC, .size = 1 };
	__builtin_memcpy(option->mac, link->mac, ETH_ALEN);
	message->icmp.checksum =
		checksum_finish(icmp6_pseudo_sum(ip, size) + checksum_sum(message, size));
	count_event(HB_EVENT_NEIGHBOURS_ANSWERED);
	return STEP_REPLY;
}

/* For any IPv6 packet. It leaves alone, with STEP_PASS, what is no solicitation for a VIP. */
__noinline int nd_answer(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct ethhdr *eth =
		frame_holding(ctx, ETH_HLEN + sizeof(struct ipv6hdr) + sizeof(struct nd_message));
	const struct nd_message *message;
	const struct hb_link *link;

	if (!pkt || !eth || ip_protocol(eth + 1, true) != IPPROTO_ICMPV6)
		return STEP_PASS;
	message = (void *)(eth + 1) + sizeof(struct ipv6hdr);
	if (!nd_is_solicitation(ctx, (void *)(eth + 1), message))
		return STEP_PASS;
	link = neighbour_link(ctx, pkt, message->target, true);
	return link ? nd_advertise(ctx, pkt, link) : STEP_PASS;
}
