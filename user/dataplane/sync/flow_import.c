// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/sync/flow_import.h"

#include "dataplane/sync/flow_notes.h"
#include "flow_class.h"

#define IMPORT_TRIES 4
/* Flows that may be idle for longer than this can spare a tick. */
#define SHORT_IDLE_TICKS 4
/* After this a peer that has a packet in each tick leads by two. */
#define CONTEST_TICKS 2

struct import {
	const struct program *program;
	uint64_t hash;
	__u64 entry;
	int32_t age;
	struct provenance from;
	uint32_t now;
	enum import_result result;
};

void flow_prefetch(const struct program *program, uint64_t hash)
{
	const uint32_t bucket = hb_hash_reduce(hash, program->flows.buckets);

	__builtin_prefetch(&program->flows.sets[bucket / 2].entries[0]);
	__builtin_prefetch(&program->flows.sets[bucket / 2].entries[HB_BUCKET_ENTRIES]);
	__builtin_prefetch(&program->flows.notes[bucket / 2].notes[hb_flow_position(bucket, 0)]);
}

static bool flow_is_from(const struct noted_flow *flow, uint16_t sender)
{
	return flow->entry && noted_flow_is_foreign(flow) &&
	       tags_share_origin(noted_flow_tag(flow), sender);
}

/* Whoever has seen the later packet carries the flow. Ticks differ between hosts by up to one. */
static bool import_wins(const struct import *import, const struct noted_flow *here)
{
	const struct hb_backend *backends = import->program->globals->backends;
	const int32_t age = hb_flow_age(here->entry, import->now);
	const bool agrees = hb_flow_backend(here->entry) == hb_flow_backend(import->entry);

	if (hb_flow_expired(here->entry, &backends[hb_flow_backend(here->entry)], import->now))
		return true;
	/* One packet has come before the news, or the handshake has ended elsewhere. */
	if (!noted_flow_is_shared(&import->program->flows, here))
		return hb_flow_state(here->entry) == HB_FLOW_STRAY || import->age <= age + agrees;
	if (flow_is_from(here, import->from.sender))
		return true;
	/* Its age has been rounded on two hosts. */
	if (!import->from.first_hand)
		return import->age + 1 + !agrees < age;
	/* No later packet would tell of a close, so in doubt it wins. Data undoes a wrong one. */
	if (agrees && hb_flow_phase(import->entry) != hb_flow_phase(here->entry))
		return hb_flow_phase(import->entry) == HB_PHASE_CLOSED ? import->age <= age + 1
								       : import->age + 1 < age;
	if (noted_flow_is_foreign(here))
		return import->age <= age;
	/* A lead of one tick proves nothing, and another backend would break the flow. */
	return import->age + !agrees < age;
}

/* Has the peer hear again where the flow goes: soon if that is news, and after a later packet. */
static void import_contest(const struct import *import, const struct noted_flow *here)
{
	const struct flow_table *table = &import->program->flows;
	const bool is_news = hb_flow_age(here->entry, import->now) <= CONTEST_TICKS ||
			     noted_flow_has_advanced(here);

	if (noted_flow_is_shared(table, here) && !noted_flow_is_foreign(here) &&
	    hb_flow_backend(here->entry) != hb_flow_backend(import->entry))
		noted_flow_write_note(table, here,
				      note_pack(import->hash, here->entry,
						is_news ? 0 : here->note & HB_NOTE_SENT,
						NOTE_CONTESTED));
}

static bool import_update(struct import *import, const struct noted_flow *here)
{
	const struct flow_table *table = &import->program->flows;
	__u64 entry = import->entry;

	if (!import_wins(import, here)) {
		import_contest(import, here);
		import->result = IMPORT_DONE;
		return true;
	}
	/* The marks have followed an entry that stays with its backend, since it came. */
	if (hb_flow_backend(here->entry) == hb_flow_backend(entry)) {
		if (!hb_flow_may_be_exception(here->entry, &import->program->globals->exceptions,
					      import->now))
			entry &= ~HB_FLOW_EXCEPTION;
		import->result = IMPORT_DONE;
	}
	if (!noted_flow_write_entry(table, here, entry))
		return false;
	noted_flow_write_note(table, here,
			      note_pack(import->hash, entry, HB_NOTE_FOREIGN, import->from.tag));
	return true;
}

/* The less, the sooner it gives way. */
static int32_t entry_worth(const struct import *import, __u64 entry)
{
	const struct hb_backend *backend =
		&import->program->globals->backends[hb_flow_backend(entry)];

	if (!entry || hb_flow_expired(entry, backend, import->now))
		return INT32_MIN;
	return (int32_t)class_by_state(entry) * (2 * HB_TICK_MASK) -
	       hb_flow_age(entry, import->now);
}

/* Of this balancer's own, only what would be the first to give way to any new flow. */
static bool flow_may_give_way(const struct import *import, const struct noted_flow *flow)
{
	if (noted_flow_is_foreign(flow))
		return true;
	if (class_by_state(flow->entry) == CLASS_SINGLE)
		return !(flow->entry & HB_FLOW_EXCEPTION);
	return class_by_state(flow->entry) == CLASS_CLOSED &&
	       !hb_flow_may_be_exception(flow->entry, &import->program->globals->exceptions,
					 import->now);
}

static uint32_t set_count_foreign(const struct flow_table *table, uint32_t set)
{
	uint32_t count = 0;

	for (uint32_t position = 0; position < HB_SET_ENTRIES; position++) {
		const struct noted_flow flow = noted_flow_read(table, set, position);

		count += hb_flow_phase(flow.entry) == HB_PHASE_OPEN && noted_flow_is_foreign(&flow);
	}
	return count;
}

/* Peers leave this balancer the room that it is rated for. Chance alone crowds only one set. */
static bool set_is_crowded(const struct flow_table *table, uint32_t set)
{
	const uint32_t sets = table->buckets / 2;

	return set_count_foreign(table, set) >=
		       HB_SET_ENTRIES - HB_SET_ENTRIES / HB_ENTRIES_PER_FLOW &&
	       set_count_foreign(table, (set + sets - 1) % sets) >= HB_SET_ENTRIES / 2;
}

static bool import_add(struct import *import)
{
	const struct flow_table *table = &import->program->flows;
	const uint32_t bucket = hb_hash_reduce(import->hash, table->buckets);
	const bool crowded = set_is_crowded(table, bucket / 2);
	int32_t least = entry_worth(import, import->entry);
	struct noted_flow victim = { .position = HB_SET_ENTRIES };

	for (uint32_t step = 0; step < HB_SET_ENTRIES && least > INT32_MIN; step++) {
		const struct noted_flow flow =
			noted_flow_read(table, bucket / 2, hb_flow_position(bucket, step));
		const int32_t worth = entry_worth(import, flow.entry);

		if (worth < least &&
		    (crowded ? flow.entry && noted_flow_is_foreign(&flow)
			     : worth == INT32_MIN || flow_may_give_way(import, &flow))) {
			least = worth;
			victim = flow;
		}
	}
	/* As in the program, only open flows with more than one packet count as refused. */
	if (class_by_state(victim.position < HB_SET_ENTRIES ? victim.entry : import->entry) >
		    CLASS_CLOSED &&
	    least > INT32_MIN)
		import->result |= IMPORT_NO_ROOM;
	return victim.position == HB_SET_ENTRIES ||
	       noted_flow_replace(
		       table, &victim, import->entry,
		       note_pack(import->hash, import->entry, HB_NOTE_FOREIGN, import->from.tag));
}

enum import_result flow_import(const struct program *program, uint64_t hash, __u64 entry,
			       struct provenance from, uint32_t now)
{
	const struct hb_backend *backend = &program->globals->backends[hb_flow_backend(entry)];
	struct import import = { program, hash, entry, hb_flow_age(entry, now), from, .now = now };

	if (hb_flow_expired(entry, backend, now))
		return IMPORT_DONE;
	/* Then the first packet that comes here changes the tick, and so makes the flow its own. */
	if (!import.age && backend->idle[hb_flow_is_udp(entry)] > SHORT_IDLE_TICKS)
		import.entry ^= hb_flow_pack(0, 0, now ^ (now - 1), 0);
	for (int try = 0; try < IMPORT_TRIES; try++) {
		const struct noted_flow here = noted_flow_find(&program->flows, hash);

		import.result = entry & HB_FLOW_EXCEPTION ? IMPORT_EXCEPTION : IMPORT_DONE;
		if (!here.entry && !from.may_create)
			break;
		if (here.entry ? import_update(&import, &here) : import_add(&import))
			return import.result;
	}
	return IMPORT_DONE;
}

void flow_withdraw(const struct program *program, uint64_t hash, struct provenance from)
{
	const struct noted_flow here = noted_flow_find(&program->flows, hash);

	if (flow_is_from(&here, from.sender))
		noted_flow_write_entry(&program->flows, &here, 0);
}

void flow_reclaim(const struct program *program, uint64_t hash, uint16_t sender)
{
	const struct noted_flow here = noted_flow_find(&program->flows, hash);

	if (flow_is_from(&here, sender))
		noted_flow_write_note(&program->flows, &here, hb_note_new(hash));
}
