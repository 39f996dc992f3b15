/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Reads any IP packet as far as its transport header. It copies, so offsets may vary and a header
 * may lie in any buffer of the frame.
 */
#pragma once

#include "balancer/frame.h"

struct headers {
	__be32 source[4];
	__be32 destination[4];
	__u32 length; /* of the packet, as it claims */
	__u32 size; /* of the IP headers */
	__u32 repeated; /* the part of those that each fragment has */
	__u32 id;
	__u16 offset; /* of the fragment, in bytes */
	__u8 more; /* fragments follow */
	__u8 may_split;
	__u8 protocol;
	__u8 ipv6;
};

static __always_inline bool headers_are_fragment(const struct headers *headers)
{
	return headers->offset || headers->more;
}

static __always_inline int headers_read_ipv4(struct xdp_md *ctx, struct headers *headers,
					     __u32 start)
{
	struct iphdr ip;
	__u16 fragment;

	if (bpf_xdp_load_bytes(ctx, start, &ip, sizeof(ip)) || ip.version != 4 || ip.ihl < 5)
		return DROP(MALFORMED);
	fragment = bpf_ntohs(ip.frag_off);
	*headers = (struct headers){ .source = { ip.saddr },
				     .destination = { ip.daddr },
				     .length = ip_length(&ip, false),
				     .size = ip.ihl * 4,
				     .repeated = ip.ihl * 4,
				     .id = ip.id,
				     .offset = (fragment & IP_OFFSET) * 8,
				     .more = !!(fragment & IP_MF),
				     .may_split = !(fragment & IP_DF),
				     .protocol = ip.protocol };
	return VERDICT_NONE;
}

/* Steps over one extension header, which must end within `room` bytes of the packet's start. */
__noinline int headers_read_extension(struct xdp_md *ctx, struct headers *headers, __u32 start,
				      __u32 room)
{
	struct extension extension;

	if (!headers || headers->size + sizeof(extension) > room ||
	    bpf_xdp_load_bytes(ctx, start + headers->size, &extension, sizeof(extension)))
		return DROP(MALFORMED);
	headers->size += sizeof(extension);
	if (headers->protocol != IPPROTO_FRAGMENT) {
		headers->size += extension.size * 8;
	} else if (headers->repeated) {
		return DROP(MALFORMED);
	} else {
		headers->repeated = headers->size;
		headers->id = extension.id;
		headers->offset = bpf_ntohs(extension.fragment) & IP6_OFFSET;
		headers->more = bpf_ntohs(extension.fragment) & IP6_MF;
		headers->may_split = true;
	}
	headers->protocol = extension.next;
	return headers->size > room ? DROP(MALFORMED) : VERDICT_NONE;
}

static __always_inline int headers_read_ipv6(struct xdp_md *ctx, struct headers *headers,
					     __u32 start, __u32 room)
{
	__be32 first[2];

	*headers = (struct headers){ .size = sizeof(struct ipv6hdr), .ipv6 = true };
	if (bpf_xdp_load_bytes(ctx, start, first, sizeof(first)) || *(__u8 *)first >> 4 != 6 ||
	    bpf_xdp_load_bytes(ctx, start + sizeof(first), headers, 2 * sizeof(headers->source)))
		return DROP(MALFORMED);
	headers->length = sizeof(struct ipv6hdr) + (bpf_ntohl(first[1]) >> 16);
	headers->protocol = bpf_ntohl(first[1]) >> 8;
#pragma unroll
	for (int count = 0; count <= EXTENSIONS_MAX; count++) {
		int verdict;

		if (!protocol_is_extension(headers->protocol) || headers->offset)
			return VERDICT_NONE;
		verdict = count < EXTENSIONS_MAX ? headers_read_extension(ctx, headers, start, room)
						 : VERDICT_NONE;
		if (verdict != VERDICT_NONE)
			return verdict;
	}
	return DROP(HEADER_CHAIN);
}

/* The packet begins at `start` in the frame, and its IP headers must end within `room` bytes. */
__noinline int headers_read(struct xdp_md *ctx, struct headers *headers, __u32 start, __u32 room,
			    int ipv6)
{
	int verdict;

	if (!headers)
		return DROP(MALFORMED);
	verdict = ipv6 ? headers_read_ipv6(ctx, headers, start, room)
		       : headers_read_ipv4(ctx, headers, start);
	return verdict == VERDICT_NONE && headers->size > room ? DROP(MALFORMED) : verdict;
}
