/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How packets reach a backend. */
#pragma once

#include "hops.h"

enum hb_forward {
	HB_FORWARD_NONE, /* there is no way to the backend */
	HB_FORWARD_GUE,
	HB_FORWARD_IPIP,
	HB_FORWARD_L2,
	HB_FORWARD_GRE,
	HB_FORWARD_FOU,
	HB_FORWARD_LOCAL, /* the backend is this host, and has the VIP */
	HB_FORWARD_NAT,
	HB_FORWARD_DNAT,
};

HB_INLINE bool hb_forward_is_nat(enum hb_forward forward)
{
	return forward == HB_FORWARD_NAT || forward == HB_FORWARD_DNAT;
}

/* The bytes that a tunnel adds to a packet. */
HB_INLINE __u32 hb_tunnel_size(enum hb_forward forward, bool ipv6)
{
	__u32 ip = ipv6 ? 40 : 20;

	if (forward == HB_FORWARD_IPIP)
		return ip;
	if (forward == HB_FORWARD_GRE)
		return ip + 4;
	return forward == HB_FORWARD_FOU ? ip + 8 : ip + 12;
}

HB_INLINE bool hb_forward_is_tunnel(enum hb_forward forward)
{
	return forward != HB_FORWARD_NONE && forward != HB_FORWARD_L2 && forward < HB_FORWARD_LOCAL;
}

/* Up to two VLAN tags fit 32 bits, the outer one in the low half. Each is its id, and this bit. */
#define HB_TAG_8021AD 0x1000
#define HB_TAG_ID 0xfff

enum hb_path_flag {
	HB_PATH_IPV6 = 1, /* the outer header is */
	HB_PATH_LEARNT_MTU = 2, /* the MTU is from an ICMP error */
	HB_PATH_PEERS = 4, /* see hb_peer_key() */
	HB_PATH_HOPS = 8, /* it is GUE, and its MTU leaves room for hops */
	/* The rest are for NAT. */
	HB_PATH_PROXY_V1 = 16,
	HB_PATH_PROXY_V2 = 32,
	HB_PATH_DETOUR = 64, /* its device is reached that way (detour.h) */
	HB_PATH_TO_HOST = 128, /* the backend is this host */
};

#define HB_PATH_SOURCES 16

#define HB_OUTER_TTL 64

/* One cache line. It is all zero if there is no way to the backend. */
struct hb_path {
	__u8 macs[12]; /* the next hop's, then the device's */
	__u8 flags;
	__u8 express; /* `forward`, unless that is NAT, if the fast path can do all that is needed
		       */
	__u16 mtu; /* of the inner packet */
	union {
		/* The outer source, then the backend's, as the IP header has them. */
		__be32 addresses[8];
		struct {
			__be32 backend[4];
			__u8 sources[HB_PATH_SOURCES]; /* indexes into struct hb_nat's */
		} nat;
	};
	__u32 ifindex; /* of the device below any VLANs */
	/* The sum of the outer IPv4 header, but for its class, length and protocol. */
	__u16 checksum;
	__be16 tunnel_port; /* under NAT the backend's port, or 0 for the client's */
	__u32 tags;
	__u8 forward; /* enum hb_forward */
	__u8 ecmp_group; /* an index into `hb_ecmp_groups`, or 0 if there is one next hop */
	__u8 nat_sources; /* how many */
	__u8 nat_express; /* the backend's family, if the fast path can do all that is needed */
};

#define HB_ECMP_GROUPS 256
#define HB_ECMP_NEXTHOPS 16

struct hb_nexthop {
	__u8 macs[12]; /* the next hop's, then the device's */
	__u32 ifindex;
	__u32 tags;
};

/* `hb_ecmp_groups`: a multipath route's next hops. One never changes while a path names it. */
struct hb_ecmp_group {
	__u8 choices[256]; /* each next hop's index, as often as its weight says */
	struct hb_nexthop nexthops[HB_ECMP_NEXTHOPS];
};

/* The most that the path adds to a packet. */
HB_INLINE __u32 hb_path_overhead(const struct hb_path *path)
{
	bool ipv6 = path->flags & HB_PATH_IPV6;

	if (!hb_forward_is_tunnel(path->forward))
		return 0;
	return hb_tunnel_size(path->forward, ipv6) +
	       (path->flags & HB_PATH_HOPS ? hb_hops_size(HB_HOPS_MAX, ipv6) : 0);
}
