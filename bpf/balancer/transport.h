/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the balancer reads of TCP and UDP. */
#pragma once

#include "flow.h"
#include "lib/packet.h"

static __always_inline bool protocol_is_served(__u8 protocol)
{
	return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP;
}

static __always_inline __u32 transport_header_size(__u8 protocol)
{
	return protocol == IPPROTO_TCP ? sizeof(struct tcphdr) : sizeof(struct udphdr);
}

static __always_inline enum hb_packet_kind transport_kind(__u8 protocol, const __u8 *header)
{
	__u8 flags;

	if (protocol != IPPROTO_TCP)
		return HB_PACKET_UDP;
	flags = header[TCP_FLAGS_OFFSET];
	if (likely(!(flags & (TCP_FIN | TCP_SYN | TCP_RST))))
		return HB_PACKET_TCP;
	if (flags & (TCP_FIN | TCP_RST))
		return HB_PACKET_CLOSE;
	return flags & TCP_ACK ? HB_PACKET_TCP : HB_PACKET_SYN;
}
