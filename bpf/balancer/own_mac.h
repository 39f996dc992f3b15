/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Whether a frame was sent to this host (include/own_macs.h). */
#pragma once

#include "balancer/maps.h"

/* Test runs, and so the slow path's frames, come in on it. */
#define LOOPBACK_IFINDEX 1

static __always_inline const __u64 *mac_places(__u64 entry)
{
	return &globals.own_macs.entries[hb_mac_home(entry)];
}

/* False if it was not, or if only mac_is_own() can tell. */
static __always_inline bool mac_is_usual(const struct xdp_md *ctx, const struct ethhdr *eth)
{
	__u64 entry = hb_mac_entry(*(const __u64 *)eth);
	__u64 port = READ_ONCE(*mac_places(entry)) ^ entry;

	return likely(!port) || (port <= HB_MAC_PORT_MAX && port == ctx->ingress_ifindex);
}

/* `first` is the frame's first eight bytes. */
__noinline int mac_is_own(const struct xdp_md *ctx, __u64 first)
{
	__u64 entry = hb_mac_entry(first);
	const __u64 *places = mac_places(entry);
	__u32 ingress = ctx->ingress_ifindex;

	for (int i = 0; entry && i < HB_MAC_PLACES; i++) {
		__u64 port = READ_ONCE(places[i]) ^ entry;

		if (port <= HB_MAC_PORT_MAX)
			return !port || port == ingress || ingress == LOOPBACK_IFINDEX;
	}
	return false;
}

/* ARP and neighbour solicitation may also go to a group. */
static __always_inline bool mac_is_addressed(const struct xdp_md *ctx, __u64 first, bool to_vip)
{
	return (!to_vip && first & 1) || mac_is_own(ctx, first);
}
