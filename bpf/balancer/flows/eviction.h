/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Which entry of a full set gives way to a new flow. Entries are sorted into classes by what shows
 * that they are real. The class with the greatest count times weight gives one up, so a flood of
 * any one kind mostly displaces itself.
 */
#pragma once

#include "balancer/counters.h"
#include "balancer/flows/table.h"
#include "flow_class.h"

/* The weight of the closed is their count. A few may be half-closed; many are mostly gone. */
#define CLASS_WEIGHTS                                                                   \
	(32ULL << 8 * CLASS_SINGLE | 10ULL << 8 * CLASS_BARE | 3ULL << 8 * CLASS_IDLE | \
	 2ULL << 8 * CLASS_YOUNG | 1ULL << 8 * CLASS_LASTING)

/*
 * An exception is all that keeps its connection alive. But a change also makes exceptions of what
 * an earlier flood has left, so those beyond half of the set compete, with a weight of their own.
 */
#define EXCEPTIONS_SPARED (HB_SET_ENTRIES / 2)
#define EXCEPTION_WEIGHT 5

/* Up to so many open flows of one class are no sign of a flood, and outlast every closed one. */
#define OPEN_PLAUSIBLE 11
/* Nor are so many in the two neighbouring sets together, which have eight at the rated load. */
#define NEIGHBOURS_PLAUSIBLE 13

/* A set fills from the start of each bucket, so the last few of a class are its latest comers. */
#define LATECOMERS 4

/*
 * 1 for a flow that least-connections has just begun, or else 0. Only its entry knows where its
 * next packet must go, so that does not give way. policies/least.h keeps their number in a set
 * small.
 */
static __always_inline __u64 flow_is_reserved(__u64 entry, __u32 now)
{
	return (1 << HB_FLOW_OPENING | 1 << HB_FLOW_UDP_ONCE) >> hb_flow_state(entry) &
	       entry / HB_FLOW_EXCEPTION & hb_is_less(hb_flow_age(entry, now), 2) & 1;
}

/* For an entry that may have expired, or is from before a move. Global, to be verified once. */
__noinline int flow_class_aged(__u64 entry, __u32 now)
{
	const struct hb_backend *backend = backend_get(hb_flow_backend(entry));
	__u32 class = class_by_state(entry);

	if (hb_flow_expired(entry, backend, now))
		return CLASS_EXPIRED;
	if (config.policy_sizes[HB_TABLE_LOADS] && flow_is_reserved(entry, now))
		return CLASS_ESTABLISHED;
	if (hb_flow_age(entry, now) > HB_LONG_IDLE_TICKS && class > CLASS_BARE)
		class = CLASS_IDLE;
	return class |
	       (hb_flow_may_be_exception(entry, &globals.exceptions, now) ? CLASS_EXCEPTION : 0);
}

/* `counts` has a byte for each class. Gives the greatest count times weight, above its class. */
__noinline int class_heaviest(__u64 counts)
{
	__u32 heaviest = 0;

#pragma unroll
	for (int i = 0; i < CLASS_ESTABLISHED; i++) {
		__u32 count = (__u8)(counts >> 8 * i);
		__u32 load = count * (i == CLASS_CLOSED ? count : (__u8)(CLASS_WEIGHTS >> 8 * i));

		if (load > heaviest >> 4)
			heaviest = load << 4 | i;
	}
	return heaviest;
}

/* Chance crowds one set. A flood crowds them all. */
__noinline int set_has_crowded_neighbours(__u64 hash)
{
	const __u32 sets = config.buckets / 2;
	__u64 open = 0;

#pragma nounroll
	for (__u32 distance = 1; distance <= 2; distance++) {
		const struct hb_flow_set *set =
			array_at(&hb_flows, (flow_bucket(hash) / 2 + distance) % sets);

		for (int i = 0; set && i < HB_SET_ENTRIES; i++) {
			/* An empty entry reads as closed. */
			open += is_nonzero(hb_flow_state(READ_ONCE(set->entries[i])));
			opaque(open);
		}
	}
	return open > NEIGHBOURS_PLAUSIBLE;
}

/* The class that gives way, or -1. */
static __always_inline int class_choose(__u64 ordinary, __u64 exceptions, __u64 hash)
{
	const __u64 movable = (1ULL << 8 * CLASS_ESTABLISHED) - 1;
	const __u64 unproven = (1ULL << 8 * CLASS_IDLE) - 1;
	__s32 surplus = ((exceptions & movable) * 0x0101010101010101ULL >> 56) - EXCEPTIONS_SPARED;
	__s32 heaviest = class_heaviest(ordinary);
	__u32 class = heaviest & 7;

	if (surplus * EXCEPTION_WEIGHT > heaviest >> 4)
		class = CLASS_EXCEPTION | (class_heaviest(exceptions) & 7);
	else if (!heaviest)
		return -1;
	if ((class & 7) >= CLASS_IDLE && (__u8)(ordinary >> 8 * CLASS_CLOSED) &&
	    (__u8)((ordinary + exceptions) >> 8 * (class & 7)) <= OPEN_PLAUSIBLE &&
	    !set_has_crowded_neighbours(hash))
		return class_heaviest(ordinary & unproven) & 7;
	return class;
}

/*
 * The position of the longest silent of the class's latecomers. Closed and idle ones all compete,
 * and silence counts double in the newcomer's home bucket, where it is found faster.
 */
__noinline int class_pick(const struct hb_flow_set *set, __u64 classes, __u32 class, __u64 hash)
{
	__u64 by_age = (1 << CLASS_CLOSED | 1 << CLASS_IDLE) >> (class & 7) & 1;
	__u64 left = LATECOMERS + by_age * HB_SET_ENTRIES;
	__u32 shuffle = hash % HB_SET_ENTRIES;
	__u32 now = clock_ticks();
	__u32 best = 0;

	if (!set)
		return 0;
	opaque(left);
#pragma nounroll
	for (int step = HB_SET_ENTRIES - 1; step >= 0; step--) {
		const __u32 position = hb_flow_position(step % 2, step / 2);
		/* With no branches, which would be hard to predict and to verify. */
		__u64 eligible =
			(is_nonzero((classes >> 4 * position ^ class) & 0xf) ^ 1) & -left >> 63;
		__u32 age = (hb_flow_age(set->entries[position], now + 1) & HB_TICK_MASK) + 1;
		__u32 weighted = age << (by_age & ~(flow_bucket(hash) ^ step));
		__s64 gain = (__s64)((weighted << 4 | (position ^ shuffle)) & -eligible) - best;

		left -= eligible;
		best += gain & ~(gain >> 63);
	}
	return (best ^ shuffle) % HB_SET_ENTRIES;
}

/* The position of the entry that gives way, to the flow with that hash, or -1 if none does. */
static __always_inline int flow_choose_victim(const struct hb_flow_set *set, __u64 hash)
{
	__u32 now = clock_ticks();
	__u64 classes = 0;
	__u64 ordinary = 0;
	__u64 exceptions = 0;
	__s64 recent;
	int class;

	recent = (__s64)now - READ_ONCE(globals.exceptions.last_move);
	recent = recent < HB_CLOSED_TICKS ? recent : HB_CLOSED_TICKS;
	for (int position = 0; position < HB_SET_ENTRIES; position++) {
		__u64 entry = READ_ONCE(set->entries[position]);
		__u64 its = class_by_state(entry);

		if (unlikely(hb_flow_age(entry, now) >= recent ||
			     entry & (HB_FLOW_EXCEPTION | HB_FLOW_REUSED))) {
			its = flow_class_aged(entry, now) & 0xf;
			if (its == CLASS_EXPIRED)
				return position;
			exceptions += its / CLASS_EXCEPTION << 8 * (its & 7);
		}
		ordinary += 1ULL << 8 * (its & 7);
		classes |= its << 4 * position;
	}
	class = class_choose(ordinary - exceptions, exceptions, hash);
	/* An open flow goes without an entry: the newcomer, or this one. */
	if (class < 0 || (class & 7) >= CLASS_YOUNG)
		count_event(HB_EVENT_FLOWS_REFUSED);
	return class < 0 ? -1 : class_pick(set, classes, class, hash);
}

#define ROOM_EMPTY HB_SET_ENTRIES

/* A position in the flow's set, plus ROOM_EMPTY if nothing is there; or -1. */
__noinline int flow_find_room(__u64 hash)
{
	__u32 bucket = flow_bucket(hash);
	const struct hb_flow_set *set = array_at(&hb_flows, bucket / 2);

	if (!set)
		return -1;
	for (__u32 step = 0; step < HB_SET_ENTRIES; step += HB_BUCKET_ENTRIES) {
		__u32 first = hb_flow_position(bucket, step);

#pragma unroll
		for (int i = 0; i < HB_BUCKET_ENTRIES; i++)
			if (!READ_ONCE(set->entries[first + i]))
				return ROOM_EMPTY + first + i;
	}
	return flow_choose_victim(set, hash);
}
