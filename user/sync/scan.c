// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/scan.h"

#include <sys/param.h>

#include "sync/policies.h"

/* Sets or slots that one turn looks at, which takes about a millisecond. */
#define PLACES_PER_TURN 8192U
#define CHANGES_PER_TURN 2048U
/* A table takes so many calls of scan_rounds(), or more if it is large. */
#define CALLS_PER_ROUND 100
/* The policies' tables before this one mark their changes. Loads are not sent as a table. */
#define MARKED_TABLES HB_TABLE_LOADS

static const struct session_table *sessions_of(const struct turn *turn, enum scan_table table)
{
	return table == SCAN_SESSIONS ? &turn->program->sessions : &turn->program->old_sessions;
}

static uint32_t table_places(const struct turn *turn, enum scan_table table)
{
	/* Sync waits for an old flow table to empty. */
	if (!turn->program->config.incarnation)
		return 0;
	return table == SCAN_FLOWS ? turn->program->flows.buckets / 2
				   : session_table_slots(&sessions_of(turn, table)->size);
}

bool scan_dump(struct dump *dump, const struct turn *turn, struct records *records)
{
	const bool is_policy = dump->table >= SCAN_TABLES;
	const uint32_t places =
		is_policy ? turn->program->config.policy_sizes[dump->table - SCAN_TABLES]
			  : table_places(turn, dump->table);

	for (uint32_t end = MIN(places, dump->next + PLACES_PER_TURN / 2); dump->next < end;
	     dump->next++)
		if (is_policy)
			export_policy_set(turn, dump->table - SCAN_TABLES, dump->next, EXPORT_DUMP,
					  records);
		else if (dump->table == SCAN_FLOWS)
			export_set(turn, dump->next, EXPORT_DUMP, records);
		else
			export_session(turn, sessions_of(turn, dump->table), dump->next, NULL,
				       records);
	if (dump->next == places)
		*dump = (struct dump){ .table = dump->table + 1 };
	return dump->table == SCAN_TABLES + MARKED_TABLES;
}

static void scan_place(struct news_scan *scan, const struct turn *turn, enum scan_table table,
		       uint32_t place, struct records *records)
{
	if (table == SCAN_FLOWS) {
		export_set(turn, place, EXPORT_NEWS, records);
		return;
	}
	if (!scan->sent[table])
		scan->sent[table] = mem_alloc(table_places(turn, table), sizeof(**scan->sent));
	export_session(turn, sessions_of(turn, table), place, &scan->sent[table][place], records);
}

static enum scan_table change_table(uint32_t change)
{
	return change < HB_CHANGES ? SCAN_FLOWS : SCAN_SESSIONS;
}

static void place_prefetch(const struct turn *turn, enum scan_table table, uint32_t place)
{
	const struct program *program = turn->program;

	if (table == SCAN_SESSIONS) {
		__builtin_prefetch(&program->sessions.sessions[place]);
		return;
	}
	for (uint32_t bucket = 0; bucket < 2; bucket++) {
		__builtin_prefetch(
			&program->flows.sets[place].entries[hb_flow_position(bucket, 0)]);
		__builtin_prefetch(&program->flows.notes[place].notes[hb_flow_position(bucket, 0)]);
	}
}

/* Clears the next marks, and lists them. Gives how many. */
static size_t changes_take(struct news_scan *scan, const struct turn *turn, uint32_t *changes)
{
	const uint32_t largest =
		MAX(table_places(turn, SCAN_FLOWS), table_places(turn, SCAN_SESSIONS));
	const size_t most = CHANGES_PER_TURN / (largest / HB_CHANGES + 1);
	uint64_t *words = (uint64_t *)turn->program->changes;
	size_t count = 0;

	while (scan->next_change < 2 * HB_CHANGES && count < most) {
		const enum scan_table table = change_table(scan->next_change);
		const uint32_t first = table == SCAN_FLOWS ? 0 : HB_CHANGES;
		const uint32_t end = first + MIN(table_places(turn, table), HB_CHANGES);
		uint32_t at = scan->next_change;

		while (at < end && !__atomic_load_n(&words[at / 8], __ATOMIC_RELAXED))
			at += 8;
		scan->next_change = at < end ? at + 8 : first + HB_CHANGES;
		for (uint64_t word =
			     at < end ? __atomic_exchange_n(&words[at / 8], 0, __ATOMIC_SEQ_CST)
				      : 0;
		     word && at < end; word >>= 8, at++)
			if (word & UINT8_MAX)
				changes[count++] = at;
	}
	return count;
}

bool scan_changes(struct news_scan *scan, const struct turn *turn, struct records *records)
{
	uint32_t changes[CHANGES_PER_TURN + sizeof(uint64_t)];
	size_t count;

	if (!turn->program->changes)
		return true;
	count = changes_take(scan, turn, changes);
	for (size_t i = 0; i < count; i++) {
		const enum scan_table table = change_table(changes[i]);

		if (i + 8 < count)
			place_prefetch(turn, change_table(changes[i + 8]),
				       changes[i + 8] % HB_CHANGES);
		for (uint32_t place = changes[i] % HB_CHANGES; place < table_places(turn, table);
		     place += HB_CHANGES)
			scan_place(scan, turn, table, place, records);
	}
	scan->next_change %= 2 * HB_CHANGES;
	return !scan->next_change;
}

bool scan_policy_changes(struct news_scan *scan, const struct turn *turn, struct records *records)
{
	uint64_t *words = (uint64_t *)&turn->program->globals->policy_marks;
	uint32_t *at = &scan->next_policy_mark;

	for (uint32_t looked = 0;
	     *at < MARKED_TABLES * HB_POLICY_MARKS && looked < CHANGES_PER_TURN;) {
		const enum hb_policy_table table = *at / HB_POLICY_MARKS;
		const uint32_t sets = turn->program->config.policy_sizes[table];
		uint64_t word = sets && __atomic_load_n(&words[*at / 8], __ATOMIC_RELAXED)
					? __atomic_exchange_n(&words[*at / 8], 0, __ATOMIC_SEQ_CST)
					: 0;

		for (uint32_t mark = *at % HB_POLICY_MARKS; word; word >>= 8, mark++)
			for (uint32_t set = mark; word & UINT8_MAX && set < sets;
			     set += HB_POLICY_MARKS, looked++)
				export_policy_set(turn, table, set, EXPORT_NEWS, records);
		*at += sets ? 8 : HB_POLICY_MARKS - *at % HB_POLICY_MARKS;
	}
	*at %= MARKED_TABLES * HB_POLICY_MARKS;
	return !*at;
}

void scan_rounds(struct news_scan *scan, const struct turn *turn, struct records *records)
{
	for (enum scan_table table = 0; table < SCAN_TABLES; table++) {
		const uint32_t places = table_places(turn, table);

		for (uint32_t left = MIN(howmany(places, CALLS_PER_ROUND), 2 * PLACES_PER_TURN);
		     left; left--) {
			scan_place(scan, turn, table, scan->next[table], records);
			if (++scan->next[table] == places)
				scan->next[table] = 0;
		}
	}
}

void news_scan_free(struct news_scan *scan)
{
	for (enum scan_table table = 0; table < SCAN_TABLES; table++)
		free(scan->sent[table]);
	*scan = (struct news_scan){ 0 };
}
