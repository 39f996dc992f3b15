/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Writes a packet into the flow table. Other CPUs and the daemon's sweep write it too. */
#pragma once

#include "balancer/flows/eviction.h"
#include "balancer/flows/note.h"
#include "balancer/flows/state.h"

#define UPDATE_TRIES 4

/* What flow_update() gives: the packet's backend, and what is left to do. */
#define UPDATE_BACKEND_SHIFT 48
#define UPDATE_RACED (1ULL << 47)
#define UPDATE_ENTRY ((1ULL << HB_FINGERPRINT_SHIFT) - 1) /* to insert, unless it is 0 */

static __always_inline __u64 flow_with_fingerprint(__u64 hash, __u64 entry)
{
	return hb_flow_pack(hb_hash_fingerprint(hash), 0, 0, 0) | (entry & UPDATE_ENTRY);
}

/* Whether the packet can need the entry's sequence number, which is in another cache line. */
static __always_inline bool event_needs_seq(__u64 event, __u64 entry)
{
	return event & (HB_PACKET_SYN | HB_PACKET_CLOSE) || entry & HB_FLOW_REUSED ||
	       hb_flow_state(entry) == HB_FLOW_CLOSED;
}

/* Brings a flow's entry up to date: also one in the old table, for which the new may have no room.
 */
__noinline __u64 flow_update(__u64 hash, __u64 event, __u32 service)
{
	struct place current = flow_find_current(hash);
	struct place place = current.at || !config.old_buckets ? current : flow_find_old(hash);
	__u64 entry = flow_inherit(place.entry, service);
	const struct hb_backend *backend = backend_get(hb_flow_backend(entry));
	__u32 now = clock_ticks();
	struct transition next;
	__u16 seq_before = 0;
	__u16 *kept;
	__u16 seq;

	if (current.at && event_needs_seq(event, entry) && (kept = seq_at(hash, place.position)))
		seq_before = READ_ONCE(*kept);
	seq = seq_before;
	next = hb_flow_holds(entry, backend, service, event_kind(event), now)
		       ? flow_advance(hash, entry & UPDATE_ENTRY, event, &seq, service, now)
		       : flow_begin(event, &seq, now);
	if (!place.at || !next.entry)
		return (__u64)next.backend << UPDATE_BACKEND_SHIFT | next.entry;
	next.entry = flow_with_fingerprint(hash, next.entry);
	if (next.entry != place.entry &&
	    !__sync_bool_compare_and_swap(place.at, place.entry, next.entry))
		return (__u64)next.backend << UPDATE_BACKEND_SHIFT | UPDATE_RACED;
	if (config.old_buckets && !current.at)
		return (__u64)next.backend << UPDATE_BACKEND_SHIFT | (next.entry & UPDATE_ENTRY);
	if (seq != seq_before && (kept = seq_at(hash, place.position)))
		*kept = seq;
	if (sync_is_on() && flow_has_news(place.entry, next.entry))
		flow_note(hash, place.position);
	return (__u64)next.backend << UPDATE_BACKEND_SHIFT;
}

__noinline int flow_forget_old(__u64 hash)
{
	struct place old = flow_find_old(hash);

	return old.at && __sync_bool_compare_and_swap(old.at, old.entry, 0);
}

__noinline int flow_forget(__u64 hash)
{
	struct place place = flow_find_current(hash);

	if (config.old_buckets)
		flow_forget_old(hash);
	return place.at && __sync_bool_compare_and_swap(place.at, place.entry, 0);
}

/* Whether the set has the flow twice. */
static __always_inline bool flow_has_twin(const struct hb_flow_set *set, __u64 hash)
{
	__u32 fingerprint = hb_hash_fingerprint(hash);
	__u64 others = 0;

#pragma unroll
	for (int i = 0; i < HB_SET_ENTRIES; i++) {
		others += is_nonzero(hb_flow_fingerprint(READ_ONCE(set->entries[i])) ^ fingerprint);
		/* Or all the loads come first, and go to the stack. */
		opaque(others);
	}
	return others < HB_SET_ENTRIES - 1;
}

/* Returns whether another writer got in the way, so that the packet has yet to be noted. */
__noinline int flow_insert(__u64 hash, __u64 event, __u64 entry, int room)
{
	struct hb_flow_set *set = array_at(&hb_flows, flow_bucket(hash) / 2);
	__u64 position = room;
	__u64 victim;
	__u16 *seq;
	__u64 *at;

	if (!set || room < 0)
		return false;
	opaque(position);
	at = &set->entries[position % HB_SET_ENTRIES];
	victim = room & ROOM_EMPTY ? 0 : READ_ONCE(*at);
	/* Its own packet may have come since it was chosen. */
	if (unlikely(class_by_state(victim) == CLASS_ESTABLISHED && flow_is_current(victim)))
		return true;
	entry = flow_with_fingerprint(hash, entry);
	if (!__sync_bool_compare_and_swap(at, victim, entry))
		return true;
	/* Of two CPUs that enter one flow at once, at least one sees both entries. It withdraws. */
	if (unlikely(flow_has_twin(set, hash)) && __sync_bool_compare_and_swap(at, entry, 0))
		return true;
	if (!(event & HB_PACKET_UDP) && (seq = seq_at(hash, position)))
		*seq = entry & HB_FLOW_REUSED ? 0 : seq_of_first(event);
	if (sync_is_on() && hb_flow_phase(entry))
		flow_note(hash, position);
	if (config.old_buckets)
		flow_forget_old(hash);
	return false;
}

/* Gives the packet's backend: its flow's, or else the table's choice. */
static __always_inline __u32 flow_track(__u64 hash, __u64 event, __u32 service)
{
	__u64 result = 0;

	/* One call after the other: nested, they would make the deepest chain of all. */
#pragma nounroll
	for (int try = 0; try < UPDATE_TRIES; try++) {
		result = flow_update(hash, event, service);
		if (likely(result & UPDATE_ENTRY
				   ? !flow_insert(hash, event, result, flow_find_room(hash))
				   : !(result & UPDATE_RACED)))
			break;
	}
	return result >> UPDATE_BACKEND_SHIFT;
}
