/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The outer headers of a tunnel, for clients' packets and health checks alike. */
#pragma once

#include "layout.h"
#include "lib/packet.h"

#define GUE_SOURCE_PORTS 0xc000 /* RFC 7510's range for entropy */
#define IPV6_FLOW_LABEL 0xfffff

/* What the outer headers need of the inner packet. A copy, since pushing a header moves that. */
struct datagram {
	__u32 length;
	__u32 entropy; /* the same for all packets of a flow */
	bool ipv6;
};

/* The Ethernet header and the outer IP header. */
static __always_inline void outer_write(void *frame, const struct hb_path *path,
					const struct datagram *inner, __u8 class, __u8 protocol,
					__u32 payload, bool ipv6)
{
	void *ip = frame + ETH_HLEN;
	__be32 *words = ip;

	header_copy(frame, path->macs, sizeof(path->macs));
	header_copy(ip_source(ip, ipv6), path->addresses, ipv6 ? 32 : 8);
	if (ipv6) {
		*(__be16 *)(frame + sizeof(path->macs)) = ip_ethertype(ipv6);
		words[0] = bpf_htonl(6U << 28 | class << 20 | (inner->entropy & IPV6_FLOW_LABEL));
		words[1] = bpf_htonl(payload << 16 | protocol << 8 | HB_OUTER_TTL);
	} else {
		struct iphdr *v4 = ip;
		__be16 length = bpf_htons(sizeof(*v4) + payload);

		/* In whole words, which start two bytes before the header. */
		words = frame + sizeof(path->macs);
		words[0] = bpf_htonl(ETH_P_IP << 16 | IP_VERSION_AND_SIZE << 8) | class << 24;
		/* With DF the packet is atomic, so its id may always be 0 (RFC 6864). */
		words[1] = length;
		words[2] = bpf_htonl(IP_DF << 16 | HB_OUTER_TTL << 8 | protocol);
		v4->check = checksum_finish(path->checksum + length + ((class + protocol) << 8));
	}
}

/* How much of the frame tunnel_write() may touch. The inner header makes any tunnel that long. */
static __always_inline __u32 tunnel_reach(bool ipv6)
{
	return ETH_HLEN + hb_tunnel_size(HB_FORWARD_GUE, ipv6) + 2;
}

/* Fills the room that has been made in front of the inner packet, and the Ethernet header. */
static __always_inline void tunnel_write(void *frame, const struct hb_path *path,
					 const struct datagram *inner, __u8 class,
					 enum hb_forward forward, bool ipv6)
{
	const __u32 payload = hb_tunnel_size(forward, ipv6) - ip_header_size(ipv6) + inner->length;
	const __u8 inner_protocol = inner->ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP;
	struct udphdr *udp = frame + ETH_HLEN + ip_header_size(ipv6);
	__u8 protocol = IPPROTO_UDP;

	if (forward == HB_FORWARD_IPIP) {
		protocol = inner_protocol;
	} else if (forward == HB_FORWARD_GRE) {
		protocol = IPPROTO_GRE;
		*(struct gre_header *)udp =
			(struct gre_header){ .protocol = ip_ethertype(inner->ipv6) };
	} else {
		udp->source = bpf_htons(GUE_SOURCE_PORTS | (__u16)inner->entropy);
		udp->dest = path->tunnel_port;
		udp->len = bpf_htons(payload);
		/* None, in IPv6 too (RFC 6935): the inner packet has its own. */
		udp->check = 0;
	}
	if (forward == HB_FORWARD_GUE)
		*(struct gue_header *)(udp + 1) = (struct gue_header){ .protocol = inner_protocol };
	outer_write(frame, path, inner, class, protocol, payload, ipv6);
}
