// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/policies.h"

#include <string.h>
#include <sys/param.h>

#include "dataplane/ids/backends.h"
#include "dataplane/policies/affinities.h"
#include "dataplane/policies/rates.h"
#include "util/clock.h"

#define IMPORT_TRIES 4
/* Far beyond any wall clock, and far from overflow. */
#define VERSION_MAX (INT64_MAX / 2)

static uint32_t turn_second(const struct turn *turn)
{
	return turn_fine_now(turn) >> HB_FINE_SECOND_SHIFT;
}

static void export_affinities(const struct turn *turn, enum hb_policy_table table, uint32_t set,
			      enum export_kind kind, struct records *records)
{
	const struct hb_affinity_set *sets = turn->program->policy_tables[table];

	for (uint32_t position = 0; position < HB_AFFINITY_WAYS; position++) {
		struct wire_affinity *record;
		struct affinity entry;

		if (!(sets[set].words[position] &
		      (kind == EXPORT_NEWS ? HB_AFFINITY_UNSENT : HB_AFFINITY_STATE)))
			continue;
		entry = affinity_read(turn->program, table, set, position);
		if (!affinity_holds(turn->program, &entry, turn_second(turn)))
			continue;
		/* Then it comes up again, when peers know the backend or the packet has gone. */
		if (turn->catalog->backends[hb_affinity_backend(entry.word)].service !=
			    entry.key.service ||
		    (kind == EXPORT_NEWS &&
		     !affinity_replace(&entry, entry.word & ~(__u64)HB_AFFINITY_UNSENT))) {
			affinity_mark_change(turn->program, &entry.key);
			continue;
		}
		record = array_push(&records->affinities);
		*record = (struct wire_affinity){
			entry.key, MAX(hb_affinity_age(entry.word, turn_second(turn)), 0),
			hb_affinity_backend(entry.word), entry.word & HB_AFFINITY_STATE
		};
		record->key.service = 0;
	}
}

static void export_debts(const struct turn *turn, uint32_t index, enum export_kind kind,
			 struct records *records)
{
	struct hb_rate_set *set =
		(struct hb_rate_set *)turn->program->policy_tables[HB_TABLE_RATES] + index;

	for (uint32_t position = 0; position < HB_RATE_WAYS; position++) {
		const __u64 word = __atomic_load_n(&set->words[position], __ATOMIC_RELAXED);
		struct wire_debt debt = {
			hb_rate_pack(hb_rate_fingerprint(word), 0, index),
			.debt = hb_rate_debt(word, turn_fine_now(turn) >> HB_RATE_TIME_SHIFT),
		};

		if (!debt.debt || !hb_rate_hits(word))
			continue;
		if (kind == EXPORT_NEWS)
			debt.spent =
				__atomic_exchange_n(&set->unsent[position], 0, __ATOMIC_RELAXED);
		if (kind == EXPORT_DUMP || debt.spent)
			*array_push(&records->debts) = debt;
	}
}

void export_policy_set(const struct turn *turn, enum hb_policy_table table, uint32_t set,
		       enum export_kind kind, struct records *records)
{
	if (table == HB_TABLE_RATES)
		export_debts(turn, set, kind, records);
	else
		export_affinities(turn, table, set, kind, records);
}

static uint32_t time_left(int64_t until, int64_t now)
{
	return until == BLOCK_FOREVER ? WIRE_FOREVER : MIN(MAX(until, now) - now, WIRE_FOREVER - 1);
}

void export_blocks(const struct blocks *blocks, const struct blocks *before,
		   struct records *records)
{
	const int64_t now = clock_steady_ms();

	array_for_each(block, &blocks->all) {
		const struct block *known = before ? blocks_find(before, &block->prefix) : NULL;

		if (!known || known->version != block->version)
			*array_push(&records->blocks) =
				(struct wire_block){ block->prefix, time_left(block->until, now),
						     time_left(block->kept_until, now),
						     block->version };
	}
}

bool wire_affinity_is_valid(const struct wire_affinity *told)
{
	const struct hb_affinity_key *key = &told->key;

	if (told->state != HB_AFFINITY_ONCE && told->state != HB_AFFINITY_CONFIRMED)
		return false;
	return key->family ? key->family == HB_IPV4 || key->family == HB_IPV6
			   : key->length >= HB_LEARNT_ID_MIN && key->length <= HB_QUIC_ID_MAX;
}

/*
 * For two backends. Both balancers must come to the same result, though each knows the other's time
 * only roughly. So the later packet wins if it is surely later; then the state, then the address.
 */
static bool import_wins(const struct turn *turn, const struct affinity *told,
			const struct affinity *here)
{
	const struct hb_globals *globals = turn->program->globals;
	const uint32_t theirs = hb_affinity_backend(told->word);
	const uint32_t ours = hb_affinity_backend(here->word);
	const int32_t doubt =
		1 + (1 << globals->terms[ours].refresh_shift[hb_affinity_table(&here->key)]);
	const int32_t lead = hb_affinity_age(here->word, turn_second(turn)) -
			     hb_affinity_age(told->word, turn_second(turn));

	if (!(here->word & HB_AFFINITY_STATE) || abs(lead) > doubt)
		return !(here->word & HB_AFFINITY_STATE) || lead > 0;
	if ((told->word ^ here->word) & HB_AFFINITY_STATE)
		return (told->word & HB_AFFINITY_STATE) > (here->word & HB_AFFINITY_STATE);
	return backend_key_order(&globals->backend_info[theirs].key,
				 &globals->backend_info[ours].key) < 0;
}

/* What an entry that holds becomes. */
static __u64 import_merge(const struct turn *turn, const struct affinity *told,
			  const struct affinity *here)
{
	const __u64 theirs = told->word | hb_affinity_pack(here->word >> 48, 0, 0, 0);
	const __u64 state = MAX(theirs & HB_AFFINITY_STATE, here->word & HB_AFFINITY_STATE);
	const bool is_later = hb_affinity_age(theirs, turn_second(turn)) <
			      hb_affinity_age(here->word, turn_second(turn));

	if (hb_affinity_backend(theirs) == hb_affinity_backend(here->word))
		return ((is_later ? theirs : here->word) & ~(__u64)HB_AFFINITY_STATE) | state;
	if (import_wins(turn, told, here))
		return theirs;
	/* The peer has yet to hear of it, or it would have given way. */
	return here->word & HB_AFFINITY_FOREIGN ? here->word : here->word | HB_AFFINITY_UNSENT;
}

bool import_affinity(const struct turn *turn, const struct wire_affinity *told, uint32_t backend)
{
	const struct program *program = turn->program;
	const uint32_t now = turn_second(turn);
	struct affinity entry = {
		told->key,
		.word = hb_affinity_pack(0, now - told->age, backend,
					 told->state | HB_AFFINITY_FOREIGN),
	};

	entry.key.service = backend_service(program, backend);
	if (told->age > HB_AFFINITY_SECONDS / 2 ||
	    !program->policy_tables[hb_affinity_table(&entry.key)] ||
	    !affinity_holds(program, &entry, now))
		return true;
	for (int try = 0; try < IMPORT_TRIES; try++) {
		const struct affinity here = affinity_find(program, &entry.key);
		__u64 word;

		if (!affinity_holds(program, &here, now))
			return affinity_add(program, &entry, now) ||
			       told->state != HB_AFFINITY_CONFIRMED;
		word = import_merge(turn, &entry, &here);
		if (!affinity_replace(&here, word))
			continue;
		if (word & HB_AFFINITY_UNSENT)
			affinity_mark_change(program, &entry.key);
		break;
	}
	return true;
}

void import_debt(const struct turn *turn, const struct wire_debt *told)
{
	if (turn->program->policy_tables[HB_TABLE_RATES] && told->spent <= HB_RATE_TIME)
		rate_import(turn->program, told->hash, told->spent, told->debt,
			    turn_fine_now(turn) >> HB_RATE_TIME_SHIFT);
}

static int64_t time_from_left(uint32_t ms, int64_t now)
{
	return ms == WIRE_FOREVER ? BLOCK_FOREVER : now + ms;
}

bool import_block(const struct turn *turn, const struct wire_block *told)
{
	const struct hb_addr *address = &told->prefix.address;
	const struct prefix masked = prefix_of(address, told->prefix.length);
	const struct block *known = blocks_find(turn->blocks, &told->prefix);
	const int64_t now = clock_steady_ms();

	if ((address->family != HB_IPV4 && address->family != HB_IPV6) ||
	    told->prefix.length > 8 * addr_size(address) || prefix_order(&masked, &told->prefix) ||
	    told->kept_ms < told->lasts_ms || told->version > VERSION_MAX)
		return false;
	/* Each peer passes on what it hears, so the same one may come from all of them. */
	if ((known ? known->version < told->version : told->kept_ms > 0) &&
	    turn->heard_blocks->count < (size_t)SYNC_MEMBERS_MAX * BLOCKS_MAX)
		*array_push(turn->heard_blocks) =
			(struct block){ told->prefix, time_from_left(told->lasts_ms, now),
					time_from_left(told->kept_ms, now), told->version };
	return true;
}
