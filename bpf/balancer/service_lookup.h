/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The VIP that a packet is for, and the service that has its port. */
#pragma once

#include "balancer/maps.h"

struct target {
	const struct hb_directory *service_map;
	const struct hb_vip *vip;
	__u64 mask;
	__u64 slot;
	bool watched; /* a constant: a capture may be running */
};

static __always_inline bool target_find(struct target *target, const __be32 *address, bool ipv6)
{
	target->service_map = service_map_get();
	if (unlikely(!target->service_map))
		return false;
	target->mask = config.service_map_mask;
	target->vip = hb_vip_find(target->service_map, target->mask, address, ipv6, &target->slot);
	return target->vip;
}

/* As the directory has it, with HB_SERVICE_MAP_TRACKED. */
static __always_inline __u32 target_service(const struct target *target,
					    const struct hb_tuple *tuple)
{
	__u32 service =
		hb_port_find(target->service_map, target->mask,
			     hb_port_key(target->slot, tuple->protocol, tuple->ports >> 16));

	if (likely(service))
		return service;
	return tuple->protocol == IPPROTO_UDP ? READ_ONCE(target->vip->any[1])
					      : READ_ONCE(target->vip->any[0]);
}

/* What no service claims is the host's if it has the address. Otherwise it would be routed back. */
static __always_inline int target_unclaimed(bool local, int drop)
{
	return local ? XDP_PASS : drop;
}
