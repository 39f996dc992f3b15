/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Reads the IP headers of a socket buffer. They are copied out, because a driver may leave anything
 * past the Ethernet header in pages that direct access cannot reach.
 */
#pragma once

#include "lib/ip_parse.h"

/* False unless a header of that family is at `offset`. `header` is left with its bytes. */
static __always_inline bool skb_load_ip(const struct __sk_buff *skb, __u32 offset, bool ipv6,
					struct ip_packet *ip, union ip_header *header)
{
	if (ipv6)
		return !bpf_skb_load_bytes(skb, offset, header, sizeof(header->v6)) &&
		       ip_parse(ip, header, true);
	return !bpf_skb_load_bytes(skb, offset, header, sizeof(header->v4)) &&
	       ip_parse(ip, header, false);
}

static __always_inline bool skb_read_ip(const struct __sk_buff *skb, __u32 offset, bool ipv6,
					struct ip_packet *ip)
{
	union ip_header header;

	return skb_load_ip(skb, offset, ipv6, ip, &header);
}
