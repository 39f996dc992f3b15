/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps a flow on its backend when another service has taken over its port. */
#pragma once

#include "balancer/maps.h"

/* The id that the backend has in that service, if it is an heir there; or else the same id. */
__noinline int backend_find_heir(__u32 id, __u32 service)
{
	const struct hb_heir_key key = { globals.backend_info[backend_index(id)].key, service };
	const __u32 *heir = bpf_map_lookup_elem(&hb_heirs, &key);

	return heir ? *heir : id;
}

/* The entry, or 0 for none, as it counts for a packet of that service. */
static __always_inline __u64 flow_inherit(__u64 entry, __u32 service)
{
	__u32 id = hb_flow_backend(entry);

	if (likely(!entry || backend_get(id)->word >> HB_BACKEND_SERVICE_SHIFT == service))
		return entry;
	return hb_flow_with_backend(entry, (__u32)backend_find_heir(id, service) % HB_BACKEND_IDS);
}
