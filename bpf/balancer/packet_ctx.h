/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An unusual packet for a VIP, and the flow that it belongs to. */
#pragma once

#include "balancer/parse.h"
#include "balancer/select.h"

struct packet_ctx {
	/* Of an ICMP error: those that it quotes, turned around. */
	struct headers headers;
	__u64 hash; /* under the host's secret */
	struct choice choice;
	__u32 length; /* of the packet */
	__u32 ports;
	__u32 service; /* as the directory has it */
	__u8 protocol; /* of the flow */
	__u8 kind; /* enum hb_packet_kind */
	__u8 error; /* it is an ICMP error */
	__u8 local; /* its VIP is an address of this host */
};

/* Off the stack. The second is for the daemon's replays, which a real packet can interrupt. */
PERCPU_MAP(sizeof(struct packet_ctx), 2) hb_errands SEC(".maps");

static __always_inline struct hb_tuple pkt_tuple(const struct packet_ctx *pkt)
{
	return (struct hb_tuple){ pkt->headers.source, pkt->headers.destination, pkt->ports,
				  pkt->protocol, pkt->headers.ipv6 };
}

static __always_inline bool protocol_is_served(__u8 protocol)
{
	return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP;
}

static __always_inline void pkt_follow(struct packet_ctx *pkt, __u32 ports, __u8 protocol)
{
	pkt->ports = ports;
	pkt->protocol = protocol;
	pkt->kind = HB_PACKET_FOLLOWER | (protocol == IPPROTO_UDP ? HB_PACKET_UDP : HB_PACKET_TCP);
}
