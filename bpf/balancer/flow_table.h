/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps each flow on the backend that it started with. include/flow.h has the table's layout. */
#pragma once

#include "balancer/clock.h"
#include "balancer/counters.h"
#include "balancer/table_lookup.h"

/* More SYNs than this on one CPU in a window (131,072 a second) are a flood. */
#define FLOOD_SYNS 8192

/* The order in which entries are evicted for a new flow. */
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
 * table and calls nothing. Gives the entry's backend, or 0 to leave the packet to flow_update().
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

/* For an entry that may have expired. It is global so that it is verified once, not 16 times. */
__noinline int flow_rank_idle(__u64 entry, __u32 now)
{
	const struct hb_backend *backend = array_at(&hb_backends, hb_flow_backend(entry));
	__u32 rank = flow_rank_by_state(entry);

	if (!backend || hb_flow_expired(entry, backend, now))
		return RANK_EXPIRED;
	return rank == RANK_PROTECTED && hb_flow_age(entry, now) > HB_LONG_IDLE_TICKS
		       ? RANK_LONG_IDLE
		       : rank;
}

/* The lowest is evicted: by rank, then one in the home bucket, then the older. */
static __always_inline __u32 flow_score(__u64 entry, __u32 step, __u32 now)
{
	__s32 age = hb_flow_age(entry, now);
	__u32 rank = unlikely(age > HB_CLOSED_TICKS) ? flow_rank_idle(entry, now)
						     : flow_rank_by_state(entry);

	return rank << RANK_SHIFT | step / HB_BUCKET_ENTRIES << 20 | (HB_TICK_MASK - age) << 4 |
	       step;
}

/* In the table that a resize has left behind. */
static __always_inline struct place flow_find_old(__u64 hash)
{
	__u32 bucket = hb_hash_reduce(hash, config.old_buckets);

	return flow_find(array_at(&hb_old_flows, bucket / 2), bucket, hash);
}

__noinline int flow_forget_old(__u64 hash)
{
	struct place old = flow_find_old(hash);

	return old.at && __sync_bool_compare_and_swap(old.at, old.entry, 0);
}

/* Puts a new entry, given without its fingerprint, in place of the one with the lowest score. */
__noinline int flow_insert(__u64 hash, __u32 entry)
{
	__u32 bucket = hb_hash_reduce(hash, config.buckets);
	struct hb_flow_set *set = array_at(&hb_flows, bucket / 2);
	/* Breaks ties, or in a flood each newcomer would take the place of the one before. */
	__u32 shuffle = hash % HB_BUCKET_ENTRIES;
	__u32 best = RANK_PROTECTED << RANK_SHIFT;
	__u32 now = clock_ticks();
	__u64 victim = 0;

	if (!set)
		return 0;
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
	if (best >= RANK_PROTECTED << RANK_SHIFT ||
	    !__sync_bool_compare_and_swap(&set->entries[hb_flow_position(bucket, best ^ shuffle)],
					  victim, hash << 32 | entry))
		count_event(HB_EVENT_FLOWS_REFUSED);
	else if (config.old_buckets)
		flow_forget_old(hash);
	return 0;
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
	const struct hb_backend *backend = array_at(&hb_backends, hb_flow_backend(entry));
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
	return !config.old_buckets || place.at ? place : flow_find_old(hash);
}

/* The backend that a flow has, or 0. It changes nothing. */
__noinline int flow_look_up(__u64 hash, __u32 service, __u32 kind)
{
	bool current;
	__u64 entry = flow_locate(hash, &current).entry;
	const struct hb_backend *backend = array_at(&hb_backends, hb_flow_backend(entry));

	return backend && hb_flow_holds(entry, backend, service, kind, clock_ticks())
		       ? hb_flow_backend(entry)
		       : 0;
}

/* Beside an entry without its fingerprint: the present table does not have it yet. */
#define FLOW_IS_NEW (1ULL << 32)

/* Brings a flow's entry up to date, if it has one. Gives what that is to be, with the backend. */
__noinline __u64 flow_update(__u64 hash, __u32 choice, __u32 service, __u32 kind, __u32 mark_index)
{
	bool current;
	struct place place = flow_locate(hash, &current);
	__u64 next = flow_advance(place.entry, choice, service, kind, mark_index, clock_ticks());

	if (!next)
		return hb_flow_pack(0, choice, 0, 0);
	/* A failed swap means that another CPU or the daemon's sweep was first, and may stand. */
	if (place.at && next != (__u32)place.entry)
		__sync_bool_compare_and_swap(place.at, place.entry, hash << 32 | next);
	return current ? next : next | FLOW_IS_NEW;
}

/* The backend of an established flow whose entry needs no write, or 0. Also gives its word. */
static __always_inline __u32 flow_established(__u64 hash, __u32 service, __u32 kind, __u32 *word)
{
	const struct hb_backend *backend;
	__u32 id;

	if (unlikely(!(service & HB_LISTED_TRACKED) || kind > HB_PACKET_UDP))
		return 0;
	id = flow_peek(hash);
	backend = array_at(&hb_backends, id);
	if (unlikely(!backend))
		return 0;
	*word = READ_ONCE(backend->word);
	if (unlikely(!hb_backend_keeps(*word, service & HB_LISTED_ID, kind)))
		return 0;
	/* Id 0 keeps nothing. Saying so spares the caller a test. */
	__builtin_assume(id != 0);
	return id;
}

/* For a service that tracks: the flow's backend, or else the table's `choice`, which it notes. */
static __always_inline __u32 flow_schedule(__u64 hash, struct choice choice, __u32 service,
					   __u32 kind)
{
	__u32 mark_index = hb_moved_index(service & HB_LISTED_ID, choice.slot);
	__u64 entry;

	if (service & HB_LISTED_HOPS) {
		/* Only a SYN shows where a connection is; a hop may take any other elsewhere. */
		kind |= kind == HB_PACKET_SYN ? 0 : HB_PACKET_UNSURE;
	} else if (kind == HB_PACKET_SYN && flow_can_skip_syn(mark_index)) {
		return choice.backend;
	}
	/* One after the other: nested, the two calls would make the deepest chain of all. */
	entry = flow_update(hash, choice.backend, service & HB_LISTED_ID, kind, mark_index);
	if (entry & FLOW_IS_NEW)
		flow_insert(hash, entry);
	return hb_flow_backend(entry);
}
