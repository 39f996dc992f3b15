/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The outer headers of a tunnel, for clients' packets and health checks alike. */
#pragma once

#include "layout.h"
#include "lib/packet.h"

#define GUE_SOURCE_PORTS 0xc000 /* RFC 7510's range for entropy */
#define IPV6_FLOW_LABEL 0xfffff

/* A copy, because the packet moves when a header is pushed. */
struct datagram {
	__u32 length;
	__u32 entropy; /* the same for all packets of a flow */
	bool ipv6;
};

/* In whole words; for a plain memcpy to a packet, the compiler would move single bytes. */
static __always_inline void header_copy(void *to, const void *from, __u32 size)
{
	__u32 done = 0;

#pragma unroll
	for (; done + 8 <= size; done += 8)
		*(__u64 *)(to + done) = *(const __u64 *)(from + done);
	if (size & 4)
		*(__u32 *)(to + done) = *(const __u32 *)(from + done);
	if (size & 2)
		*(__u16 *)(to + size - 2) = *(const __u16 *)(from + size - 2);
}

static __always_inline void outer_complete(void *outer, const struct hb_path *path,
					   const struct datagram *inner, __u8 class, __u8 protocol,
					   __u32 payload, bool ipv6)
{
	if (ipv6) {
		struct ipv6hdr *ip = outer;

		*(__be32 *)ip =
			bpf_htonl(6U << 28 | class << 20 | (inner->entropy & IPV6_FLOW_LABEL));
		ip->payload_len = bpf_htons(payload);
		ip->nexthdr = protocol;
	} else {
		struct iphdr *ip = outer;
		__be16 length = bpf_htons(sizeof(*ip) + payload);

		ip->tos = class;
		ip->tot_len = length;
		ip->protocol = protocol;
		ip->check = checksum_finish(path->checksum + length + ((class + protocol) << 8));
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

	header_copy(frame, path->header, ETH_HLEN + ip_header_size(ipv6));
	if (forward == HB_FORWARD_IPIP) {
		protocol = inner_protocol;
	} else if (forward == HB_FORWARD_GRE) {
		protocol = IPPROTO_GRE;
		*(struct gre_header *)udp =
			(struct gre_header){ .protocol = ip_ethertype(inner->ipv6) };
	} else {
		udp->source = bpf_htons(GUE_SOURCE_PORTS | (__u16)inner->entropy);
		udp->dest = path->port;
		udp->len = bpf_htons(payload);
		/* None, in IPv6 too (RFC 6935): the inner packet has its own. */
		udp->check = 0;
	}
	if (forward == HB_FORWARD_GUE)
		*(struct gue_header *)(udp + 1) = (struct gue_header){ .protocol = inner_protocol };
	outer_complete(frame + ETH_HLEN, path, inner, class, protocol, payload, ipv6);
}
