/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the IP headers of either family say. The caller brings each header into reach, since an XDP
 * frame and a socket buffer are read in different ways.
 */
#pragma once

#include "address.h"
#include "lib/packet.h"

union ip_header {
	struct iphdr v4;
	struct ipv6hdr v6;
	__u8 byte[sizeof(struct ipv6hdr)];
	__be16 half[sizeof(struct ipv6hdr) / 2];
};

struct ip_packet {
	struct hb_addr source;
	struct hb_addr destination;
	__u32 length; /* with the headers, as the packet claims */
	__u32 id; /* of the datagram */
	__u16 header_size; /* with options, and the extension headers that have been stepped over */
	__u16 repeated; /* the part of those that each fragment has */
	__u16 offset; /* of the fragment, in bytes */
	__u8 more; /* fragments follow */
	__u8 may_fragment;
	__u8 protocol; /* of what follows `header_size` */
	__u8 class; /* DSCP and ECN */
};

static __always_inline bool ip_is_ipv6(const struct ip_packet *ip)
{
	return ip->source.family == HB_IPV6;
}

static __always_inline bool ip_is_fragment(const struct ip_packet *ip)
{
	return ip->offset || ip->more;
}

/* A later fragment has no headers after its fragment header. */
static __always_inline bool ip_has_extension(const struct ip_packet *ip)
{
	return ip_is_ipv6(ip) && protocol_is_extension(ip->protocol) && !ip->offset;
}

/* Reads the fixed header. False if it is none of that family. `ipv6` is a constant. */
static __always_inline bool ip_parse(struct ip_packet *ip, void *header, bool ipv6)
{
	const struct iphdr *v4 = header;
	__u16 fragment;

	*ip = (struct ip_packet){ .source.family = ipv6 ? HB_IPV6 : HB_IPV4,
				  .destination.family = ipv6 ? HB_IPV6 : HB_IPV4,
				  .length = ip_length(header, ipv6),
				  .header_size = ipv6 ? sizeof(struct ipv6hdr) : v4->ihl * 4,
				  .protocol = ip_protocol(header, ipv6),
				  .class = ip_class(header, ipv6) };
	__builtin_memcpy(ip->source.word, ip_source(header, ipv6), ipv6 ? 16 : 4);
	__builtin_memcpy(ip->destination.word, ip_destination(header, ipv6), ipv6 ? 16 : 4);
	if (ipv6)
		return v4->version == 6;
	fragment = bpf_ntohs(v4->frag_off);
	ip->id = v4->id;
	ip->repeated = ip->header_size;
	ip->offset = (fragment & IP_OFFSET) * 8;
	ip->more = !!(fragment & IP_MF);
	ip->may_fragment = !(fragment & IP_DF);
	return v4->version == 4 && ip->header_size >= sizeof(*v4);
}

/* Steps over the extension header at `header_size`. False if it is a second fragment header. */
static __always_inline bool ip_parse_extension(struct ip_packet *ip,
					       const struct extension *extension)
{
	ip->header_size += sizeof(*extension);
	if (ip->protocol != IPPROTO_FRAGMENT) {
		ip->header_size += extension->size * 8;
	} else if (ip->repeated) {
		return false;
	} else {
		ip->repeated = ip->header_size;
		ip->id = extension->id;
		ip->offset = bpf_ntohs(extension->fragment) & IP6_OFFSET;
		ip->more = bpf_ntohs(extension->fragment) & IP6_MF;
		ip->may_fragment = true;
	}
	ip->protocol = extension->next;
	return true;
}
