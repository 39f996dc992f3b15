/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Lays out a plan's VIPs and ports as include/service_map.h reads them. */
#pragma once

#include <stdint.h>

#include "dataplane/plan.h"
#include "service_cache.h"

/* How many slots the plan needs. It grows in big steps, since growing reloads the program. */
uint32_t service_map_slots_needed(const struct plan *plan);
/* Services must have their ids. Equal plans give equal bytes. The caller frees the result. */
struct hb_service_map *service_map_build(const struct plan *plan, uint32_t slots);

void service_cache_clear(struct hb_service_cache *cache);
/* Once the plan's map is installed, and no packet from before the clearing is left. */
void service_cache_fill(struct hb_service_cache *cache, const struct plan *plan);
