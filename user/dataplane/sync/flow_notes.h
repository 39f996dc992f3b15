/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Entries of the flow table with their notes (include/sync.h). Packets may change both. */
#pragma once

#include "dataplane/program.h"

#define NOTE_TICK_SHIFT 2
#define NOTE_TAG_SHIFT 16
/* In place of the tag, for one of this balancer's own: a peer has it on another backend. */
#define NOTE_CONTESTED 1

/* Both as they were read. */
struct noted_flow {
	uint32_t set;
	uint32_t position;
	__u64 entry;
	__u64 note;
};

static inline struct noted_flow noted_flow_read(const struct flow_table *table, uint32_t set,
						uint32_t position)
{
	const __u64 entry = __atomic_load_n(&table->sets[set].entries[position], __ATOMIC_ACQUIRE);

	return (struct noted_flow){ set, position, entry,
				    __atomic_load_n(&table->notes[set].notes[position],
						    __ATOMIC_ACQUIRE) };
}

/* All that a table looks at; the lowest three bits are zero. */
static inline uint64_t noted_flow_hash(const struct noted_flow *flow)
{
	const uint64_t fingerprint = hb_flow_fingerprint(flow->entry);

	return (flow->note >> 32 ^ fingerprint) << 32 | fingerprint << (HB_FINGERPRINT_SHIFT - 32);
}

/* Whether the note is that entry's. */
static inline bool noted_flow_has_note(const struct flow_table *table,
				       const struct noted_flow *flow)
{
	return flow->note >> 32 &&
	       hb_hash_reduce(noted_flow_hash(flow), table->buckets) / 2 == flow->set;
}

static inline bool noted_flow_is_shared(const struct flow_table *table,
					const struct noted_flow *flow)
{
	return hb_flow_phase(flow->entry) && noted_flow_has_note(table, flow);
}

/* The note's tick, where an entry has its own. */
static inline __u64 noted_flow_time(const struct noted_flow *flow)
{
	return hb_flow_pack(0, 0, (uint32_t)flow->note >> NOTE_TICK_SHIFT, 0);
}

/* Whether a packet has given the entry another tick than the note's. */
static inline bool noted_flow_has_advanced(const struct noted_flow *flow)
{
	return (flow->entry & hb_flow_pack(0, 0, HB_TICK_MASK, 0)) != noted_flow_time(flow);
}

/* For one that is shared. */
static inline bool noted_flow_is_foreign(const struct noted_flow *flow)
{
	return flow->note & HB_NOTE_FOREIGN && !noted_flow_has_advanced(flow);
}

static inline uint16_t noted_flow_tag(const struct noted_flow *flow)
{
	return flow->note >> NOTE_TAG_SHIFT;
}

/* `flags` is HB_NOTE_SENT, HB_NOTE_FOREIGN or neither. */
static inline __u64 note_pack(uint64_t hash, __u64 entry, uint32_t flags, uint16_t tag)
{
	return hb_note_new(hash) | (__u64)tag << NOTE_TAG_SHIFT |
	       (entry >> 3 & HB_TICK_MASK) << NOTE_TICK_SHIFT | flags;
}

/* These two fail if a packet has changed what they write. */
bool noted_flow_write_note(const struct flow_table *table, const struct noted_flow *flow,
			   __u64 note);
bool noted_flow_write_entry(const struct flow_table *table, const struct noted_flow *flow,
			    __u64 entry);

/* The entry with that hash, in a table that has notes. It is 0 if there is none. */
struct noted_flow noted_flow_find(const struct flow_table *table, uint64_t hash);
/* Puts a flow that the table lacks in place of that one. It fails if a packet gets in the way. */
bool noted_flow_replace(const struct flow_table *table, const struct noted_flow *victim,
			__u64 entry, __u64 note);

enum flow_owner {
	OWNER_SELF,
	OWNER_PEER,
	OWNER_UNSHARED, /* this balancer, which cannot tell peers of it before its next packet */
};

/* Of an entry in either of the program's tables. */
enum flow_owner flow_owner(const struct program *program, const struct flow_table *table,
			   uint32_t set, uint32_t position);
/* Whether some entry may still be under a former secret. */
bool flows_await_rekeying(const struct program *program);

/* These two find nothing in a table without notes. */
void flows_drop_foreign(const struct flow_table *table);
/* After a resize, so that silent flows are shared too. `from` has become the old table. */
void flows_move_noted(const struct program *program, const struct flow_table *from);
