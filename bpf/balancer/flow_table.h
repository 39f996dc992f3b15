/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps each flow on the backend that it started with. include/flow.h has the table's layout. */
#pragma once

#include "balancer/maps.h"

/* More SYNs than this on one CPU in a window (131,072 a second) are a flood. */
#define FLOOD_SYNS 8192

/* Who gives way to a newcomer first. */
enum rank {
	RANK_EXPIRED,
	RANK_CLOSED,
	RANK_ONCE,
	RANK_YOUNG,
	RANK_LONG_IDLE,
	RANK_PROTECTED,
};

#define RANK_OF(state, rank) ((rank) << 4 * HB_FLOW_##state)
#define STATE_RANKS                                                                              \
	(RANK_OF(CLOSED, RANK_CLOSED) | RANK_OF(OPENING, RANK_ONCE) | RANK_OF(ONCE, RANK_ONCE) | \
	 RANK_OF(UDP_ONCE, RANK_ONCE) | RANK_OF(YOUNG, RANK_YOUNG) |                             \
	 RANK_OF(UDP_YOUNG, RANK_YOUNG) | RANK_OF(ESTABLISHED, RANK_PROTECTED) |                 \
	 RANK_OF(UDP_ESTABLISHED, RANK_PROTECTED))
#define RANK_SHIFT 24

/* An entry and where it was read. */
struct place {
	__u64 *at;
	__u64 entry;
};

/*
 * The common case: an entry in its home bucket that needs no write. It touches one line of the
 * table and calls nothing. Gives the entry's backend, or 0 to leave the packet to flow_track().
 */
static __always_inline __u32 flow_peek(__u64 hash)
{
	__u32 bucket = hb_hash_reduce(hash, config.buckets);
	const struct hb_flow_set *set = array_at(&hb_flows, bucket / 2);
	const __u64 *home;

	if (unlikely(!set))
		return 0;
	home = &set->entries[hb_flow_position(bucket, 0)];
#pragma unroll
	for (int i = 0; i < HB_BUCKET_ENTRIES; i++) {
		__u64 entry = READ_ONCE(home[i]);

		if (likely(hb_flow_fingerprint(entry) == (__u32)hash)) {
			__u32 differs = entry ^ hb_flow_pack(0, 0, clock_ticks(), HB_FLOW_SETTLED);

			return unlikely(differs & hb_flow_pack(0, 0, HB_TICK_MASK, HB_FLOW_SETTLED))
				       ? 0
				       : hb_flow_backend(entry);
		}
	}
	return 0;
}

static __always_inline struct place flow_find(struct hb_flow_set *set, __u32 bucket,
					      __u32 fingerprint)
{
	for (__u32 step = 0; set && step < HB_SET_ENTRIES; step += HB_BUCKET_ENTRIES) {
		__u64 *line = &set->entries[hb_flow_position(bucket, step)];

#pragma unroll
		for (int i = 0; i < HB_BUCKET_ENTRIES; i++) {
			__u64 entry = READ_ONCE(line[i]);

			if (unlikely(hb_flow_fingerprint(entry) == fingerprint))
				return (struct place){ &line[i], entry };
		}
	}
	return (struct place){ NULL, 0 };
}

static __always_inline __u32 flow_rank_by_state(__u64 entry)
{
	return STATE_RANKS >> 4 * hb_flow_state(entry) & 0xf;
}

/* Functions that are not static are verified once, rather than once for each path to them. */
__noinline int flow_rank_rested(__u64 entry, __u32 now)
{
	const struct hb_backend *backend = array_at(&hb_members, hb_flow_backend(entry));
	__u32 rank = flow_rank_by_state(entry);

	if (!backend || hb_flow_expired(entry, backend, now))
		return RANK_EXPIRED;
	return rank == RANK_PROTECTED && hb_flow_age(entry, now) > HB_LONG_IDLE_TICKS
		       ? RANK_LONG_IDLE
		       : rank;
}

/* Lower gives way first: by rank, then in the home bucket, then the older. */
static __always_inline __u32 flow_score(__u64 entry, __u32 step, __u32 now)
{
	__s32 age = hb_flow_age(entry, now);
	__u32 rank = unlikely(age > HB_CLOSED_TICKS) ? flow_rank_rested(entry, now)
						     : flow_rank_by_state(entry);

	return rank << RANK_SHIFT | step / HB_BUCKET_ENTRIES << 20 | (HB_TICK_MASK - age) << 4 |
	       step;
}

/* Puts a new entry where it does least harm. Returns whether there was room. */
__noinline int flow_insert(__u32 bucket, __u64 entry, __u32 now)
{
	struct hb_flow_set *set = array_at(&hb_flows, bucket / 2);
	/* Breaks ties, or in a flood each newcomer would take the place of the one before. */
	__u32 shuffle = hb_flow_fingerprint(entry) % HB_BUCKET_ENTRIES;
	__u32 best = RANK_PROTECTED << RANK_SHIFT;
	__u64 victim = 0;

	if (!set)
		return false;
	for (__u32 step = 0; step < HB_SET_ENTRIES; step++) {
		__u64 present = READ_ONCE(set->entries[hb_flow_position(bucket, step)]);
		__u32 score = (present ? flow_score(present, step, now) : step) ^ shuffle;

		if (score < best) {
			best = score;
			victim = present;
		}
		if (!present)
			break;
	}
	if (best < RANK_PROTECTED << RANK_SHIFT &&
	    __sync_bool_compare_and_swap(&set->entries[hb_flow_position(bucket, best ^ shuffle)],
					 victim, entry))
		return true;
	count_event(HB_EVENT_FLOWS_REFUSED);
	return false;
}

static __always_inline __u32 flow_first_state(__u32 kind)
{
	if (kind & HB_PACKET_UDP)
		return HB_FLOW_UDP_ONCE;
	if (kind & HB_PACKET_CLOSE)
		return HB_FLOW_CLOSED;
	return kind & HB_PACKET_SYN ? HB_FLOW_OPENING : HB_FLOW_ONCE;
}

/*
 * Whether a packet that finds a closed entry is more likely the ACK of a new connection, whose SYN
 * a flood left untracked, than the tail of the old one.
 */
static __always_inline bool flow_reopens(__u64 entry, __u32 now)
{
	const struct hb_counters *counters = array_at(&hb_counters, 0);

	return hb_flow_age(entry, now) > 1 && counters && counters->flooded_at + 1 >= now;
}

static __always_inline __u32 flow_next_state(__u64 entry, __u32 kind, __u32 now)
{
	__u32 state = hb_flow_state(entry);
	bool established =
		flow_rank_by_state(entry) == RANK_PROTECTED || hb_flow_age(entry, now) > 0;

	if (kind & HB_PACKET_UDP)
		return established ? HB_FLOW_UDP_ESTABLISHED : HB_FLOW_UDP_YOUNG;
	if (kind & HB_PACKET_CLOSE)
		return HB_FLOW_CLOSED;
	if (state == HB_FLOW_CLOSED)
		return flow_reopens(entry, now) ? HB_FLOW_ONCE : HB_FLOW_CLOSED;
	if (kind & HB_PACKET_SYN)
		return state;
	return established ? HB_FLOW_ESTABLISHED : HB_FLOW_YOUNG;
}

static __always_inline __u32 *moved_mark(__u32 index)
{
	struct hb_moved *moved = array_at(&hb_moved, 0);

	return moved ? &moved->until[index % HB_MOVED_MARKS] : NULL;
}

/*
 * In a flood, a SYN can skip the flow table and its cache miss if no entry can disagree with its
 * slot: the handshake's ACK will then go the same way, and make the entry.
 */
static __always_inline bool flow_can_skip_syn(__u32 mark_index)
{
	struct hb_counters *counters = array_at(&hb_counters, 0);
	const __u32 *until = moved_mark(mark_index);
	__u64 clock = clock_fine();

	if (!counters || !until)
		return false;
	if (counters->syn_window != (__u32)(clock >> WINDOW_SHIFT)) {
		/* A flood that goes on is known from the window's start. */
		counters->flooded = counters->syn_count > FLOOD_SYNS &&
				    counters->syn_window + 1 == (__u32)(clock >> WINDOW_SHIFT);
		counters->syn_window = clock >> WINDOW_SHIFT;
		counters->syn_count = 0;
	}
	if ((++counters->syn_count <= FLOOD_SYNS && !counters->flooded) ||
	    READ_ONCE(*until) >= clock >> 32)
		return false;
	counters->events[HB_EVENT_SYNS_UNTRACKED]++;
	counters->flooded_at = clock >> 32;
	return true;
}

/*
 * What a flow's entry becomes after a packet, given what it was (or 0) and the table's choice.
 * It lacks the fingerprint, and is 0 if there is to be no entry.
 */
static __always_inline __u32 flow_advance(__u64 entry, __u32 choice, __u32 service, __u32 kind,
					  __u32 mark_index, __u32 now)
{
	const struct hb_backend *backend = array_at(&hb_members, hb_flow_backend(entry));
	__u32 *until = moved_mark(mark_index);

	if (!backend || !until || !hb_flow_holds(entry, backend, service, kind, now))
		return choice && !(kind & HB_PACKET_UNSURE)
			       ? hb_flow_pack(0, choice, now, flow_first_state(kind))
			       : 0;
	if (hb_flow_backend(entry) != choice && !(kind & HB_PACKET_UDP) &&
	    *until <= now + backend->idle[0])
		*until = now + backend->idle[0] + HB_TICK_SLACK;
	return hb_flow_pack(0, hb_flow_backend(entry), now, flow_next_state(entry, kind, now));
}

/* `current` is cleared if the entry is in the table that a resize left behind. */
static __always_inline struct place flow_locate(__u64 hash, bool *current)
{
	__u32 bucket = hb_hash_reduce(hash, config.buckets);
	struct place place = flow_find(array_at(&hb_flows, bucket / 2), bucket, hash);

	*current = place.at;
	if (!config.old_buckets || place.at)
		return place;
	bucket = hb_hash_reduce(hash, config.old_buckets);
	return flow_find(array_at(&hb_old_flows, bucket / 2), bucket, hash);
}

/* The backend that a flow has, or 0. It changes nothing. */
__noinline int flow_look_up(__u64 hash, __u32 service, __u32 kind)
{
	bool current;
	__u64 entry = flow_locate(hash, &current).entry;
	const struct hb_backend *backend = array_at(&hb_members, hb_flow_backend(entry));

	return backend && hb_flow_holds(entry, backend, service, kind, clock_ticks())
		       ? hb_flow_backend(entry)
		       : 0;
}

/* Gives the backend for a packet, or 0, and brings its flow's entry up to date. */
__noinline int flow_track(__u64 hash, __u32 choice, __u32 service, __u32 kind, __u32 mark_index)
{
	bool current;
	struct place place = flow_locate(hash, &current);
	__u32 now = clock_ticks();
	__u64 next = flow_advance(place.entry, choice, service, kind, mark_index, now);

	if (!next)
		return choice;
	next |= hash << 32;
	/* A failed swap means that another CPU or the daemon's sweep was first, and may stand. */
	if (!current && flow_insert(hb_hash_reduce(hash, config.buckets), next, now)) {
		if (place.at)
			__sync_bool_compare_and_swap(place.at, place.entry, 0);
	} else if (place.at && next != place.entry) {
		__sync_bool_compare_and_swap(place.at, place.entry, next);
	}
	return hb_flow_backend(next);
}
