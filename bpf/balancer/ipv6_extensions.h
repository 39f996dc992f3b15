/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Steps over IPv6 extension headers, in a packet or in what an ICMP error quotes. */
#pragma once

#include "balancer/frame.h"
#include "lib/ip_parse.h"

/* Global, so that it is verified once and not for each turn of the loop. */
__noinline int extension_skip(struct xdp_md *ctx, struct ip_packet *ip, __u32 start, __u32 room)
{
	struct extension extension;

	return ip && ip->header_size + sizeof(extension) <= room &&
	       !bpf_xdp_load_bytes(ctx, start + ip->header_size, &extension, sizeof(extension)) &&
	       ip_parse_extension(ip, &extension);
}

/*
 * The packet begins at `start` in the frame, and all its IP headers must end within `room` bytes.
 */
static __always_inline enum hb_drop extensions_skip(struct xdp_md *ctx, struct ip_packet *ip,
						    __u32 start, __u32 room)
{
	for (int count = 0; ip->header_size <= room; count++) {
		if (!ip_has_extension(ip))
			return HB_DROP_NONE;
		if (count == EXTENSIONS_MAX)
			return HB_DROP_HEADER_CHAIN;
		if (!extension_skip(ctx, ip, start, room))
			break;
	}
	return HB_DROP_MALFORMED;
}
