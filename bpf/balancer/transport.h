/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the balancer reads of TCP and UDP. */
#pragma once

#include "balancer/flows/event.h"

static __always_inline bool protocol_is_served(__u8 protocol)
{
	return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP;
}

static __always_inline __u32 transport_header_size(__u8 protocol)
{
	return protocol == IPPROTO_TCP ? sizeof(struct tcphdr) : sizeof(struct udphdr);
}

/* Whether it neither opens nor closes a connection. */
static __always_inline bool transport_is_plain(__u8 protocol, const __u8 *header)
{
	return protocol != IPPROTO_TCP ||
	       !(header[TCP_FLAGS_OFFSET] & (TCP_FIN | TCP_SYN | TCP_RST));
}

/* `size` is that of the TCP header and the data. It is negative if the header claims too much. */
static __always_inline __s64 tcp_data_size(const __u8 *header, __u32 size)
{
	return (__s64)size - (header[TCP_FLAGS_OFFSET - 1] >> 4) * 4;
}

/* The packet's event, but for the table's choice. */
static __always_inline __u64 transport_event(__u8 protocol, const __u8 *header, __u32 size)
{
	__be32 seq;
	__u8 flags;

	if (protocol != IPPROTO_TCP)
		return HB_PACKET_UDP;
	seq = ((const struct tcphdr *)header)->seq;
	flags = header[TCP_FLAGS_OFFSET];
	if (likely(transport_is_plain(protocol, header)))
		return event_pack(0, -tcp_data_size(header, size) >> 63 & HB_PACKET_DATA, seq);
	if (flags & TCP_RST)
		return event_pack(0, HB_PACKET_RST, seq);
	if (flags & TCP_FIN)
		return event_pack(0, HB_PACKET_FIN,
				  bpf_htonl(bpf_ntohl(seq) + tcp_data_size(header, size)));
	/* A client sends no SYN-ACK. One that comes is a reflection, and may come again and again.
	 */
	return event_pack(0, flags & TCP_ACK ? HB_PACKET_FOLLOWER : HB_PACKET_SYN, seq);
}
