/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `hb_requests` (include/nat.h): finding, adding and removing entries. */
#pragma once

#include "balancer/nat/maps.h"

static __always_inline struct hb_request_line *request_line(__u32 line, bool old)
{
	return old ? array_at(&hb_old_requests, line) : array_at(&hb_requests, line);
}

static __always_inline struct hb_request *request_at(__u32 place)
{
	__u32 index = (place & ~PLACE_OLD) - 1;
	struct hb_request_line *line = request_line(index / HB_LINE_REQUESTS, place & PLACE_OLD);

	return line ? &line->requests[index % HB_LINE_REQUESTS] : NULL;
}

static __always_inline __u32 request_search(__u64 hash, __u64 value, __u64 mask, __u32 home,
					    bool old)
{
#pragma nounroll
	for (__u32 rank = 0; rank < HB_REQUEST_REACH; rank++) {
		const __u32 index = home + hb_request_offset(hash, rank);
		const struct hb_request_line *line = request_line(index, old);

		for (__u32 i = 0; line && i < HB_LINE_REQUESTS; i++)
			if (READ_ONCE(line->requests[i].hash) == hash &&
			    !((READ_ONCE(line->requests[i].value) ^ value) & mask))
				return (index * HB_LINE_REQUESTS + i + 1) | old * PLACE_OLD;
	}
	return 0;
}

/*
 * The place of the entry with that hash whose value has those bits, or 0. The daemon copies an
 * entry to the new table before it clears the old one, so in this order none is missed.
 */
__noinline int request_find(__u64 hash, __u64 value, __u64 mask)
{
	__u32 place = 0;

	if (!nat_is_on())
		return 0;
	if (config.old_nat.slots)
		place = request_search(hash, value, mask,
				       hb_hash_reduce(hash, config.old_nat.lines), true);
	return place
		       ?: request_search(hash, value, mask, hb_hash_reduce(hash, config.nat.lines),
					 false);
}

/* Gives the entry's place, or 0 if there is no room. */
__noinline int request_add(__u64 hash, __u64 value)
{
	const __u32 home = hb_hash_reduce(hash, config.nat.lines);

	if (!nat_is_on())
		return 0;
#pragma nounroll
	for (__u32 step = 0; step < HB_REQUEST_REACH * HB_LINE_REQUESTS; step++) {
		const __u32 place = hb_request_index(hash, home, step) + 1;
		struct hb_request *request = request_at(place % PLACE_OLD);

		if (!request || READ_ONCE(request->hash) ||
		    !__sync_bool_compare_and_swap(&request->hash, 0, HB_REQUEST_BUSY))
			continue;
		request->value = value;
		__sync_lock_test_and_set(&request->hash, hash);
		return place;
	}
	return 0;
}

static __always_inline void request_remove(__u32 place, __u64 hash)
{
	struct hb_request *request = place ? request_at(place) : NULL;

	if (request)
		__sync_bool_compare_and_swap(&request->hash, hash, 0);
}

/* `eth` is the request's Ethernet header. By the hash, long stamps do not all end at once. */
static __always_inline __u32 request_stamp(const struct xdp_md *ctx, const void *eth, __u64 tags,
					   __u64 hash, __u32 idle_ticks)
{
	__u32 way = (*(const __u32 *)(eth + 8) + ctx->ingress_ifindex +
		     (__u32)(tags >> 16 ^ tags >> 48)) *
		    0x9e3779b1;
	__u32 time = (clock_ticks() + ((__u32)hash >> 8)) >> hb_stamp_shift(idle_ticks);

	return (__u8)(time + (way >> 24)) | 0x100;
}
