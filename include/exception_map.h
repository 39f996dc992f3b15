/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Tells, without a look at the flow table, that a flow's entry cannot disagree with its service's
 * table. Only the daemon writes it, and it errs only towards "may disagree".
 *
 * An entry comes to disagree only when its slot moves. So the daemon marks a slot as moving before
 * it moves it, and all packets of that slot then read the flow table. Some seconds later the moves
 * settle: the sweep puts the entries that may disagree into a Bloom filter, and the slot is only
 * marked as moved. Its packets then read the flow table only if the filter has them.
 */
#pragma once

#include "flow.h"

/* Services whose ids are this far apart share a row of marks, and so do slots within a row. */
#define HB_MARK_ROWS 64
#define HB_MARK_COLUMNS 65536
#define HB_MARKS_PER_BYTE 4

enum hb_mark {
	HB_MARK_MOVED = 1,
	HB_MARK_MOVING = 2,
};

/* Beyond 1 MiB, a filter's own cache misses cost more than the false hits that it saves. */
#define HB_FILTER_WORDS_MAX (1 << 17)

/* In place of a tick, from before a move until the next sweep. */
#define HB_JUST_NOW 0xffffffff

struct hb_exceptions {
	__u64 marked_rows;
	/* The filter is the second half of the first 2 * (mask + 1) words: no two sizes overlap. */
	__u32 filter_mask;
	__u32 last_move; /* a tick, like the next */
	__u32 first_unsettled_move; /* 0 until a sweep has seen one */
	__u32 unsettled;
	__u64 unused[5];
	__u8 marks[HB_MARK_ROWS][HB_MARK_COLUMNS / HB_MARKS_PER_BYTE];
	__u64 filter[2 * HB_FILTER_WORDS_MAX];
	__u32 last_loss[HB_BACKEND_IDS]; /* when each backend last lost a slot */
};

HB_INLINE __u32 hb_mark_byte(__u32 slot)
{
	return slot % HB_MARK_COLUMNS / HB_MARKS_PER_BYTE;
}

HB_INLINE __u32 hb_mark_shift(__u32 slot)
{
	return 2 * (slot % HB_MARKS_PER_BYTE);
}

/* The bits that a fingerprint has in its word of the filter. */
HB_INLINE __u64 hb_filter_bits(__u32 fingerprint)
{
	__u64 mixed = fingerprint * 0x9e3779b97f4a7c15ULL;

	return 1ULL << (mixed >> 58) | 1ULL << (mixed >> 52 & 63) | 1ULL << (mixed >> 46 & 63);
}

/* For a packet: whether it must look for its entry before it goes. */
HB_INLINE bool hb_exceptions_may_have(const volatile struct hb_exceptions *exceptions,
				      __u32 service, __u32 slot, __u32 fingerprint)
{
	__u32 row = service % HB_MARK_ROWS;
	__u32 mark;
	__u64 bits;
	__u64 mask;

	if (__builtin_expect(!(exceptions->marked_rows >> row & 1), 1))
		return false;
	mark = exceptions->marks[row][hb_mark_byte(slot)] >> hb_mark_shift(slot);
	if (mark & HB_MARK_MOVING)
		return true;
	if (!(mark & HB_MARK_MOVED))
		return false;
	mask = exceptions->filter_mask % HB_FILTER_WORDS_MAX;
	bits = hb_filter_bits(fingerprint);
	return (exceptions->filter[mask + 1 + (fingerprint & mask)] & bits) == bits;
}

/* For an entry, which does not tell its slot: whether the table may disagree with it. */
HB_INLINE bool hb_flow_may_be_exception(__u64 entry, const struct hb_exceptions *exceptions,
					__u32 now)
{
	return entry & (HB_FLOW_EXCEPTION | HB_FLOW_REUSED) ||
	       now - hb_flow_age(entry, now) <= exceptions->last_loss[hb_flow_backend(entry)];
}
