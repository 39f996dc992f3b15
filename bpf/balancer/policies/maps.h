/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The policies' maps, and what they read of the global variable. */
#pragma once

#include "balancer/clock.h"
#include "balancer/flows/changes.h"
#include "policy/affinity.h"
#include "policy/load.h"
#include "policy/rate.h"

MAP_OF_MAPS(HB_FILTERS,
	    ARRAY_MAP(sizeof(struct hb_filter_node), 1, BPF_F_MMAPABLE | BPF_F_INNER_MAP))
hb_filters SEC(".maps");

ARRAY_MAP(sizeof(struct hb_affinity_set), 1, BPF_F_MMAPABLE) hb_clients SEC(".maps");
ARRAY_MAP(sizeof(struct hb_affinity_set), 1, BPF_F_MMAPABLE) hb_quic_ids SEC(".maps");
ARRAY_MAP(sizeof(struct hb_rate_set), 1, BPF_F_MMAPABLE) hb_rates SEC(".maps");
ARRAY_MAP(sizeof(struct hb_load), 1, BPF_F_MMAPABLE) hb_loads SEC(".maps");

/* It has room for the old ids and the new ones while they change. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 2 * HB_BACKEND_IDS);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(key_size, sizeof(struct hb_affinity_key));
	__uint(value_size, sizeof(__u32));
} hb_server_ids SEC(".maps");

/* A constant once the program is loaded, like nat_is_on(). */
static __always_inline bool policy_is_on(enum hb_policy_table table)
{
	return config.policy_sizes[table];
}

static __always_inline bool policies_are_on(void)
{
	return policy_is_on(HB_TABLE_CLIENTS) || policy_is_on(HB_TABLE_QUIC_IDS) ||
	       policy_is_on(HB_TABLE_RATES) || policy_is_on(HB_TABLE_LOADS);
}

/* No id is beyond the array, but the verifier must see that. */
static __always_inline __u64 service_index(__u32 service)
{
	__u64 id = service & HB_LISTED_ID;

	opaque(id);
	if (unlikely(id >= HB_SERVICE_IDS))
		return 0;
	opaque(id);
	return id;
}

static __always_inline struct hb_policy *policy_get(__u32 service)
{
	return &globals.policies[service_index(service)];
}

static __always_inline struct hb_terms *terms_get(__u32 backend)
{
	return &globals.terms[backend_index(backend)];
}

/* For ends that must come even if no daemon runs. It is a call, so only those pay for it. */
static __always_inline bool second_has_come(__u32 second)
{
	return bpf_ktime_get_ns() >= second * 1000000000ULL;
}

/* `table` is a constant. */
static __always_inline void policy_mark_change(enum hb_policy_table table, __u64 set)
{
	opaque(set);
	*(volatile __u8 *)&globals.policy_marks.changed[table][set % HB_POLICY_MARKS] = true;
}
