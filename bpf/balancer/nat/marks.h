/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* XDP's side of the detour (include/detour.h). */
#pragma once

#include "balancer/frame.h"
#include "balancer/nat/maps.h"

static __always_inline bool detour_brought(const struct xdp_md *ctx)
{
	return nat_is_on() && ctx->ingress_ifindex == READ_ONCE(globals.nat.loop_ifindex);
}

/* Whether a filter will take the frame from this device into the detour. */
static __always_inline bool detour_will_take(const struct xdp_md *ctx)
{
	const struct hb_detour_device *device =
		READ_ONCE(globals.nat.loop_ifindex) ? array_at(&hb_detours, ctx->ingress_ifindex)
						    : NULL;

	return device && device->diverts;
}

/* The device that a MAC address names, or 0 if it is no mark. */
static __always_inline __u32 mark_read(const void *mac)
{
	const struct hb_detour_mark *mark = mac;

	return mark->magic == HB_DETOUR_MAGIC ? mark->ifindex : 0;
}

/*
 * Whether a packet of that length cannot have come in on its device in one piece. Connection
 * tracking on a bridge, as under Docker, joins fragments before any filter sees them.
 */
static __always_inline bool detour_is_rejoined(const struct xdp_md *ctx, __u32 length)
{
	const struct ethhdr *eth = detour_brought(ctx) ? frame_holding(ctx, ETH_HLEN) : NULL;
	const struct hb_detour_device *device =
		eth ? array_at(&hb_detours, mark_read(eth->h_dest)) : NULL;

	return device && length > device->mtu;
}

static __always_inline void mark_write(void *mac, __u32 ifindex)
{
	*(struct hb_detour_mark *)mac = (struct hb_detour_mark){ HB_DETOUR_MAGIC, ifindex };
}
