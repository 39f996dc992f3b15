/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An unusual packet for a VIP, and the flow that it belongs to. */
#pragma once

#include "balancer/parse.h"
#include "balancer/select.h"

struct errand {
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
PERCPU_MAP(sizeof(struct errand), 2) hb_errands SEC(".maps");

static __always_inline struct hb_tuple errand_tuple(const struct errand *errand)
{
	return (struct hb_tuple){ errand->headers.source, errand->headers.destination,
				  errand->ports, errand->protocol, errand->headers.ipv6 };
}

static __always_inline bool protocol_is_served(__u8 protocol)
{
	return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP;
}

static __always_inline void errand_follow(struct errand *errand, __u32 ports, __u8 protocol)
{
	errand->ports = ports;
	errand->protocol = protocol;
	errand->kind =
		HB_PACKET_FOLLOWER | (protocol == IPPROTO_UDP ? HB_PACKET_UDP : HB_PACKET_TCP);
}
