/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the pipeline's stages know of the packet in hand, and how a stage ends. */
#pragma once

#include "balancer/maps.h"
#include "balancer/vlan.h"
#include "lib/ip_parse.h"

/* What a stage returns, as an int since the verifier allows a global function no less. */
enum step {
	STEP_NEXT,
	STEP_PASS, /* to this host's stack */
	STEP_DROP, /* for the reason in `drop` */
	STEP_REPLY, /* back to the sender, on the VLAN that it came by */
	STEP_NO_BACKEND, /* it is to be dropped or rejected */
	STEP_REJECT, /* a reply, for which the packet counts as dropped */
	STEP_SLOW_PATH, /* the daemon has a copy, and takes over */
	STEP_OVERSIZE, /* it is longer than `mtu` */
	STEP_PULL, /* the next stage needs the headers in the first buffer */
	STEP_SESSION, /* it belongs to a NAT session, and is to be translated */
	STEP_TX,
	STEP_REDIRECT,
};

/* Which stage, if any, must come between parsing and the service. */
enum packet_type {
	PACKET_TRANSPORT,
	PACKET_FRAGMENT,
	PACKET_ICMP,
	PACKET_ARP,
	PACKET_ICMP6_OTHER, /* not to a VIP, but it may be a neighbour solicitation for one */
};

struct packet_ctx {
	__u64 tags; /* that it came with; see vlan.h */
	/* Of a split frame; see stages/peek.h. */
	__u32 to_pull; /* bytes */
	__u16 kept_tags; /* the size of those that are in the frame until then */
	__u16 pulled;
	/* Set by parsing. */
	struct ip_packet ip; /* of an ICMP error: its own length, and the quoted flow's addresses */
	__u64 event; /* see flows/event.h; without the table's choice */
	__u32 ports;
	__u8 protocol; /* of the flow */
	__u8 type; /* enum packet_type */
	__u8 local; /* its VIP is an address of this host, or it is to no VIP */
	__u8 icmp_error;
	__u16 icmp_start; /* in such a packet */
	__u16 quote_length; /* that the quoted packet claims */
	/* Set by finding its service and backend. */
	__u8 needs_tracking;
	__u8 has_hops;
	__u8 is_reply; /* of a NAT session, whose client is `client` */
	__u8 lacks_session;
	struct hb_addr client;
	__u32 service; /* an id with HB_LISTED_* flags */
	__u64 hash; /* of the flow, under the host's secret */
	struct hb_hop_list hops;
	__u32 backend;
	/* Set by the policies. */
	__u16 bound; /* the backend that its flow already has, or 0 */
	__u16 counted; /* the one that this was a connection of, or 0 */
	__u16 overruled; /* the one that least-connections has decided against, or 0 */
	__u16 local_backend; /* this host's id, if another balancer has sent it here */
	__u8 opens; /* it asks for a new flow */
	__u8 reopens; /* only because its flow's backend has gone */
	__u8 is_placed; /* its client or its connection id has decided `backend` */
	__u8 is_stranger; /* its client is to persist, and has no backend yet */
	/* Set by rewriting. */
	__u32 ifindex;
	__u32 egress_tags; /* as in struct hb_path */
	__u32 ecmp_group;
	__u32 mtu;
	__u8 by_detour;
	__u8 to_host;

	__u8 captured; /* a capture has a copy of the frame as it came */
	__u32 drop; /* enum hb_drop */
	__u32 slot; /* enum packet_slot */
};

/* On older kernels a real packet can interrupt a replay by the daemon, so each has its own. */
enum packet_slot {
	PACKET_SLOT_RECEIVED,
	PACKET_SLOT_REPLAYED,
	PACKET_SLOTS,
};

/* Not on the stack, of which a chain of calls has only 512 bytes. */
PERCPU_MAP(sizeof(struct packet_ctx), PACKET_SLOTS) packet_ctxs SEC(".maps");

static __always_inline enum packet_slot packet_slot(const struct xdp_md *ctx)
{
	return frame_replay(ctx) ? PACKET_SLOT_REPLAYED : PACKET_SLOT_RECEIVED;
}

static __always_inline struct packet_ctx *packet_ctx_begin(const struct xdp_md *ctx)
{
	__u32 slot = packet_slot(ctx);
	struct packet_ctx *pkt = array_at(&packet_ctxs, slot);

	if (pkt) {
		__builtin_memset(__builtin_assume_aligned(pkt, 8), 0, sizeof(*pkt));
		pkt->slot = slot;
	}
	return pkt;
}

static __always_inline bool step_replies(enum step step)
{
	return step == STEP_REPLY || step == STEP_REJECT;
}

static __always_inline bool step_drops(enum step step)
{
	return step == STEP_DROP || step == STEP_REJECT;
}

/* Where the IP header is in the frame. */
static __always_inline __u32 packet_start(const struct packet_ctx *pkt)
{
	return ETH_HLEN + pkt->kept_tags;
}

static __always_inline enum step packet_drop(struct packet_ctx *pkt, enum hb_drop reason)
{
	pkt->drop = reason;
	return STEP_DROP;
}

/* `step`, unless a helper has given a reason to drop the packet. */
static __always_inline enum step packet_drop_or(struct packet_ctx *pkt, enum hb_drop reason,
						enum step step)
{
	return reason == HB_DROP_NONE ? step : packet_drop(pkt, reason);
}

static __always_inline struct hb_tuple packet_tuple(const struct packet_ctx *pkt)
{
	return (struct hb_tuple){ pkt->ip.source.word, pkt->ip.destination.word, pkt->ports,
				  pkt->protocol, ip_is_ipv6(&pkt->ip) };
}

/* For a packet that has no ports of its own, and goes where that flow does. */
static __always_inline void packet_follow(struct packet_ctx *pkt, __u32 ports, __u8 protocol)
{
	pkt->ports = ports;
	pkt->protocol = protocol;
	pkt->event = HB_PACKET_FOLLOWER | (protocol == IPPROTO_UDP ? HB_PACKET_UDP : HB_PACKET_TCP);
}
