/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finds entries in the flow table. include/flow.h has its layout. */
#pragma once

#include "balancer/clock.h"
#include "balancer/flows/heir.h"

/* An entry and where it was read. */
struct place {
	__u64 *at;
	__u64 entry;
	__u64 position; /* in its bucket, or in its set if that was searched */
};

static __always_inline __u32 flow_bucket(__u64 hash)
{
	return hb_hash_reduce(hash, config.buckets);
}

static __always_inline __u64 *flow_bucket_at(__u32 bucket)
{
	struct hb_flow_set *set = array_at(&hb_flows, bucket / 2);

	return likely(set) ? &set->entries[hb_flow_position(bucket, 0)] : NULL;
}

static __always_inline __u64 *flow_home(__u64 hash)
{
	return flow_bucket_at(flow_bucket(hash));
}

static __always_inline struct place flow_find_in_bucket(__u64 *bucket, __u32 fingerprint)
{
#pragma unroll
	for (int i = 0; i < HB_BUCKET_ENTRIES; i++) {
		__u64 entry = READ_ONCE(bucket[i]);

		if (hb_flow_fingerprint(entry) == fingerprint)
			return (struct place){ &bucket[i], entry, i };
	}
	return (struct place){ 0 };
}

static __always_inline struct place flow_find(struct hb_flow_set *set, __u32 bucket, __u64 hash)
{
	for (__u32 step = 0; set && step < HB_SET_ENTRIES; step += HB_BUCKET_ENTRIES) {
		__u32 first = hb_flow_position(bucket, step);
		struct place place =
			flow_find_in_bucket(&set->entries[first], hb_hash_fingerprint(hash));

		if (place.at)
			return (struct place){ place.at, place.entry, first + place.position };
	}
	return (struct place){ 0 };
}

/* In the table that a resize has left behind. */
static __always_inline struct place flow_find_old(__u64 hash)
{
	__u32 bucket = hb_hash_reduce(hash, config.old_buckets);

	return flow_find(array_at(&hb_old_flows, bucket / 2), bucket, hash);
}

/* In the present table only. */
static __always_inline struct place flow_find_current(__u64 hash)
{
	return flow_find(array_at(&hb_flows, flow_bucket(hash) / 2), flow_bucket(hash), hash);
}

/* A flow's entry, or 0. */
static __always_inline __u64 flow_entry(__u64 hash)
{
	__u64 entry = flow_find_current(hash).entry;

	return !config.old_buckets || entry ? entry : flow_find_old(hash).entry;
}

/* The backend that a flow has, or 0. It changes nothing. */
__noinline int flow_look_up(__u64 hash, __u32 service, __u32 kind)
{
	__u64 entry = flow_inherit(flow_entry(hash), service);
	const struct hb_backend *backend = backend_get(hb_flow_backend(entry));

	return hb_flow_holds(entry, backend, service, kind, clock_ticks()) ? hb_flow_backend(entry)
									   : 0;
}

/* The entry, if it is in its home bucket; or 0. It touches one line of the table. */
static __always_inline __u64 flow_peek(__u64 hash)
{
	__u64 *home = flow_home(hash);

	return likely(home) ? flow_find_in_bucket(home, hb_hash_fingerprint(hash)).entry : 0;
}

/* Whether a packet without SYN, FIN or RST leaves the entry as it is, but for HB_FLOW_DATA. */
static __always_inline bool flow_is_current(__u64 entry)
{
	const __u64 checked = hb_flow_pack(0, 0, HB_TICK_MASK, HB_FLOW_SETTLED) | HB_FLOW_REUSED;

	return !((entry ^ hb_flow_pack(0, 0, clock_ticks(), HB_FLOW_SETTLED)) & checked);
}
