/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finds a VIP in the service map that is installed. include/service_map.h does the rest. */
#pragma once

#include "balancer/maps.h"

static __always_inline const struct hb_service_map *service_map_get(void)
{
	void *map = array_at(&hb_service_map, 0);

	return likely(map) ? array_at(map, 0) : NULL;
}

static __always_inline bool vip_lookup(struct hb_vip_match *match, const __be32 *address, bool ipv6)
{
	const struct hb_service_map *map = service_map_get();

	return likely(map) && hb_vip_find(match, map, config.service_map_mask, address, ipv6);
}
