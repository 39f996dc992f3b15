// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/sync/flow_notes.h"

/* For a program to replace the one before, once it has been loaded. */
#define REKEYING_TICKS (60000 / HB_TICK_MS)

bool noted_flow_write_note(const struct flow_table *table, const struct noted_flow *flow,
			   __u64 note)
{
	return __sync_bool_compare_and_swap(&table->notes[flow->set].notes[flow->position],
					    flow->note, note);
}

bool noted_flow_write_entry(const struct flow_table *table, const struct noted_flow *flow,
			    __u64 entry)
{
	return __sync_bool_compare_and_swap(&table->sets[flow->set].entries[flow->position],
					    flow->entry, entry);
}

struct noted_flow noted_flow_find(const struct flow_table *table, uint64_t hash)
{
	const uint32_t bucket = hb_hash_reduce(hash, table->buckets);

	for (uint32_t step = 0; step < HB_SET_ENTRIES; step++) {
		const uint32_t position = hb_flow_position(bucket, step);
		struct noted_flow flow;

		if (hb_flow_fingerprint(table->sets[bucket / 2].entries[position]) !=
		    hb_hash_fingerprint(hash))
			continue;
		flow = noted_flow_read(table, bucket / 2, position);
		if (hb_flow_fingerprint(flow.entry) == hb_hash_fingerprint(hash))
			return flow;
	}
	return (struct noted_flow){ .entry = 0 };
}

bool noted_flow_replace(const struct flow_table *table, const struct noted_flow *victim,
			__u64 entry, __u64 note)
{
	__u64 *entries = table->sets[victim->set].entries;

	if (!noted_flow_write_entry(table, victim, entry))
		return false;
	/* As in the program: of two that enter one flow at once, at least one sees both. */
	for (uint32_t i = 0; i < HB_SET_ENTRIES; i++)
		if (i != victim->position &&
		    hb_flow_fingerprint(__atomic_load_n(&entries[i], __ATOMIC_RELAXED)) ==
			    hb_flow_fingerprint(entry) &&
		    __sync_bool_compare_and_swap(&entries[victim->position], entry, 0))
			return false;
	noted_flow_write_note(table, victim, note);
	return true;
}

enum flow_owner flow_owner(const struct program *program, const struct flow_table *table,
			   uint32_t set, uint32_t position)
{
	struct noted_flow flow = { .entry = table->sets[set].entries[position] };

	if (!program->flows.notes || !hb_flow_phase(flow.entry))
		return OWNER_SELF;
	if (table->notes)
		flow = noted_flow_read(table, set, position);
	if (!noted_flow_has_note(table, &flow))
		return program->config.rekeying || !table->notes ? OWNER_UNSHARED : OWNER_SELF;
	return noted_flow_is_foreign(&flow) ? OWNER_PEER : OWNER_SELF;
}

/* Without notes only its time tells, which no packet renews before the entry has moved. */
static bool table_awaits_rekeying(const struct program *program, const struct flow_table *table,
				  uint32_t now)
{
	const int32_t since = (int32_t)(now - program->config.rekeyed_at) - REKEYING_TICKS;

	for (uint32_t set = 0; set < table->buckets / 2; set++) {
		for (uint32_t i = 0; !flow_set_is_empty(&table->sets[set]) && i < HB_SET_ENTRIES;
		     i++) {
			const __u64 entry = table->sets[set].entries[i];

			if (program->flows.notes
				    ? flow_owner(program, table, set, i) == OWNER_UNSHARED
				    : entry && hb_flow_age(entry, now) >= since)
				return true;
		}
	}
	return false;
}

bool flows_await_rekeying(const struct program *program)
{
	struct error ignored;
	uint32_t now;

	return program->config.rekeying &&
	       (program_now(program, &now, &ignored) ||
		table_awaits_rekeying(program, &program->old_flows, now) ||
		table_awaits_rekeying(program, &program->flows, now));
}

typedef void (*flow_taker)(const struct flow_table *table, const struct noted_flow *flow,
			   const void *context);

static void flows_for_each_shared(const struct flow_table *table, flow_taker take,
				  const void *context)
{
	for (uint32_t set = 0; table->notes && set < table->buckets / 2; set++) {
		if (flow_set_is_empty(&table->sets[set]))
			continue;
		for (uint32_t position = 0; position < HB_SET_ENTRIES; position++) {
			const struct noted_flow flow = noted_flow_read(table, set, position);

			if (noted_flow_is_shared(table, &flow))
				take(table, &flow, context);
		}
	}
}

static void flow_drop_foreign(const struct flow_table *table, const struct noted_flow *flow,
			      UNUSED const void *context)
{
	if (noted_flow_is_foreign(flow))
		noted_flow_write_entry(table, flow, 0);
}

void flows_drop_foreign(const struct flow_table *table)
{
	flows_for_each_shared(table, flow_drop_foreign, NULL);
}

static bool flow_copy(const struct flow_table *to, const struct noted_flow *flow)
{
	const uint64_t hash = noted_flow_hash(flow);
	const uint32_t bucket = hb_hash_reduce(hash, to->buckets);

	if (noted_flow_find(to, hash).entry)
		return true;
	for (uint32_t step = 0; step < HB_SET_ENTRIES; step++) {
		const struct noted_flow room =
			noted_flow_read(to, bucket / 2, hb_flow_position(bucket, step));

		if (!room.entry)
			return noted_flow_replace(to, &room, flow->entry,
						  flow->note & ~(__u64)HB_NOTE_SENT);
	}
	return false;
}

/* A packet that changes the original meanwhile moves it too. Only this balancer's own may stay. */
static void flow_move(const struct flow_table *from, const struct noted_flow *flow, const void *to)
{
	if (flow_copy(to, flow) || noted_flow_is_foreign(flow))
		noted_flow_write_entry(from, flow, 0);
}

void flows_move_noted(const struct program *program, const struct flow_table *from)
{
	flows_for_each_shared(from, flow_move, &program->flows);
}
