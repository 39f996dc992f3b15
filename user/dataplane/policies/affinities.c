// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/policies/affinities.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/clock.h"

#define ADD_TRIES 4
/* A writer that has not finished by then has crashed. */
#define BUSY_SECONDS_MAX 60

static struct hb_affinity_set *table_sets(const struct program *program, enum hb_policy_table table)
{
	return program->policy_tables[table];
}

static uint32_t key_set(const struct program *program, const struct hb_affinity_key *key)
{
	return hb_hash_reduce(hb_affinity_hash(&program->config.secret, key),
			      program->config.policy_sizes[hb_affinity_table(key)]);
}

struct affinity affinity_read(const struct program *program, enum hb_policy_table table,
			      uint32_t set, uint32_t position)
{
	struct hb_affinity_set *entries = &table_sets(program, table)[set];
	struct affinity entry = { .at = &entries->words[position] };
	__u64 word = __atomic_load_n(entry.at, __ATOMIC_ACQUIRE);

	while (word && word != entry.word && !(word & HB_AFFINITY_BUSY)) {
		entry.word = word;
		entry.key = entries->keys[position];
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		word = __atomic_load_n(entry.at, __ATOMIC_ACQUIRE);
	}
	entry.word = word & HB_AFFINITY_BUSY ? 0 : word;
	return entry;
}

struct affinity affinity_find(const struct program *program, const struct hb_affinity_key *key)
{
	const uint64_t hash = hb_affinity_hash(&program->config.secret, key);
	const enum hb_policy_table table = hb_affinity_table(key);
	const struct hb_affinity_set *sets = table_sets(program, table);
	const uint32_t set = key_set(program, key);

	for (uint32_t position = 0; sets && position < HB_AFFINITY_WAYS; position++) {
		struct affinity entry;

		if (!hb_affinity_has_hash(sets[set].words[position], hash))
			continue;
		entry = affinity_read(program, table, set, position);
		if (entry.word && !memcmp(&entry.key, key, sizeof(*key)))
			return entry;
	}
	return (struct affinity){ .key = *key };
}

bool affinity_holds(const struct program *program, const struct affinity *entry, uint32_t now)
{
	const struct hb_globals *globals = program->globals;
	const uint32_t id = hb_affinity_backend(entry->word);
	const struct hb_affinity_key *key = &entry->key;
	const struct hb_terms *terms = &globals->terms[id];

	if (hb_affinity_expired(entry->word, terms->silence[hb_affinity_table(key)], now) ||
	    !hb_backend_keeps(globals->backends[id].word, key->service, HB_PACKET_UDP))
		return false;
	return !key->family ||
	       (key->length == globals->policies[key->service].prefix[key->family == HB_IPV6] &&
		(!terms->clients_until || clock_ms() / 1000 < terms->clients_until));
}

bool affinity_replace(const struct affinity *entry, __u64 word)
{
	return __sync_bool_compare_and_swap(entry->at, entry->word, word);
}

void affinity_mark_change(const struct program *program, const struct hb_affinity_key *key)
{
	__atomic_store_n(
		&program->globals->policy_marks
			 .changed[hb_affinity_table(key)][key_set(program, key) % HB_POLICY_MARKS],
		true, __ATOMIC_RELEASE);
}

/* The entry that gives way to one in that state; or one with no place. It has no key. */
static struct affinity set_find_victim(const struct program *program, enum hb_policy_table table,
				       struct hb_affinity_set *set, uint32_t state, uint32_t now)
{
	struct affinity victim = { .at = NULL };
	uint64_t least = UINT64_MAX;

	for (uint32_t position = 0; position < HB_AFFINITY_WAYS; position++) {
		const __u64 word = __atomic_load_n(&set->words[position], __ATOMIC_RELAXED);
		const uint32_t rank = hb_affinity_rank(
			word, program->globals->terms[hb_affinity_backend(word)].silence[table],
			now);

		if (hb_affinity_gives_way(rank, state) &&
		    hb_affinity_order(rank, position) < least) {
			least = hb_affinity_order(rank, position);
			victim = (struct affinity){ .word = word, &set->words[position] };
		}
	}
	return victim;
}

/* So that the program looks for such ids, and learns the backend's next ones. */
static void id_note_length(const struct program *program, const struct affinity *entry)
{
	__u32 *lengths = &program->globals->policies[entry->key.service].id_lengths;
	struct hb_terms *terms = &program->globals->terms[hb_affinity_backend(entry->word)];

	if (!(*lengths >> entry->key.length & 1))
		__sync_fetch_and_or(lengths, 1U << entry->key.length);
	if (!terms->id_length)
		terms->id_length = entry->key.length;
}

bool affinity_add(const struct program *program, const struct affinity *entry, uint32_t now)
{
	const struct hb_affinity_key *key = &entry->key;
	const enum hb_policy_table table = hb_affinity_table(key);
	struct hb_affinity_set *set = &table_sets(program, table)[key_set(program, key)];
	const __u64 word =
		entry->word << 16 >> 16 |
		hb_affinity_pack(hb_affinity_hash(&program->config.secret, key), 0, 0, 0);

	for (int try = 0; try < ADD_TRIES; try++) {
		struct affinity victim = affinity_find(program, key);

		if (affinity_holds(program, &victim, now))
			return true;
		if (!victim.word)
			victim =
				set_find_victim(program, table, set, word & HB_AFFINITY_STATE, now);
		if (!victim.at)
			return false;
		if (!affinity_replace(&victim, hb_affinity_with_time(word, now) | HB_AFFINITY_BUSY))
			continue;
		set->keys[victim.at - set->words] = *key;
		__atomic_store_n(victim.at, word, __ATOMIC_RELEASE);
		if (table == HB_TABLE_QUIC_IDS)
			id_note_length(program, entry);
		if (word & HB_AFFINITY_UNSENT)
			affinity_mark_change(program, key);
		return true;
	}
	return false;
}

/* What is done with each entry of a table. */
struct walk {
	const struct program *program; /* that is written to */
	uint32_t now;
	void (*visit)(struct walk *walk, const struct affinity *entry);
	void *context;
};

static void table_walk(const struct program *program, enum hb_policy_table table, struct walk *walk)
{
	struct hb_affinity_set *sets = table_sets(program, table);

	for (uint32_t set = 0; set < program->config.policy_sizes[table]; set++) {
		for (uint32_t position = 0; position < HB_AFFINITY_WAYS; position++) {
			const __u64 word = sets[set].words[position];
			struct affinity entry;

			if (!word)
				continue;
			entry = affinity_read(program, table, set, position);
			if (entry.word)
				walk->visit(walk, &entry);
			else if (word & HB_AFFINITY_BUSY &&
				 hb_affinity_age(word, walk->now) > BUSY_SECONDS_MAX)
				__sync_bool_compare_and_swap(entry.at, word, 0);
		}
	}
}

static int walk_read_clock(struct walk *walk, struct error *err)
{
	uint64_t fine;
	int result = program_fine_now(walk->program, &fine, err);

	walk->now = fine >> HB_FINE_SECOND_SHIFT;
	return result;
}

struct sweep {
	struct flow_counts *counts;
	uint32_t id_lengths[HB_SERVICE_IDS];
};

static void entry_sweep(struct walk *walk, const struct affinity *entry)
{
	const bool is_real = entry->word & HB_AFFINITY_STATE;
	struct sweep *sweep = walk->context;

	if (!affinity_holds(walk->program, entry, walk->now)) {
		affinity_replace(entry, 0);
		return;
	}
	sweep->counts->affinities[hb_affinity_table(&entry->key)] += is_real;
	if (entry->key.family)
		sweep->counts->persistent[hb_affinity_backend(entry->word)] += is_real;
	else
		sweep->id_lengths[entry->key.service] |= 1U << entry->key.length;
}

/* A length that is first learnt during the sweep stays. Each other one costs packets a search. */
static void ids_sweep(struct walk *walk, struct sweep *sweep)
{
	struct hb_policy *policies = walk->program->globals->policies;
	uint32_t before[HB_SERVICE_IDS];

	for (uint32_t id = 0; id < HB_SERVICE_IDS; id++)
		before[id] = policies[id].id_lengths;
	table_walk(walk->program, HB_TABLE_QUIC_IDS, walk);
	for (uint32_t id = 0; id < HB_SERVICE_IDS; id++) {
		if (before[id] == sweep->id_lengths[id])
			continue;
		__sync_fetch_and_and(&policies[id].id_lengths, ~before[id] | sweep->id_lengths[id]);
		__sync_fetch_and_or(&policies[id].id_lengths, sweep->id_lengths[id]);
	}
}

int affinities_sweep(const struct program *program, struct flow_counts *counts, struct error *err)
{
	struct sweep sweep = { counts, .id_lengths = { 0 } };
	struct walk walk = { program, .visit = entry_sweep, &sweep };

	if (!table_sets(program, HB_TABLE_CLIENTS) && !table_sets(program, HB_TABLE_QUIC_IDS))
		return 0;
	if (walk_read_clock(&walk, err))
		return -1;
	table_walk(program, HB_TABLE_CLIENTS, &walk);
	ids_sweep(&walk, &sweep);
	return 0;
}

static void entry_move(struct walk *walk, const struct affinity *entry)
{
	if (affinity_holds(walk->program, entry, walk->now))
		affinity_add(walk->program, entry, walk->now);
}

void affinities_move(const struct program *to, const struct program *from)
{
	struct walk walk = { to, .visit = entry_move };
	struct error ignored;

	for (enum hb_policy_table table = 0; table < AFFINITY_TABLES; table++)
		if (table_sets(to, table) &&
		    to->config.policy_sizes[table] != from->config.policy_sizes[table] &&
		    !walk_read_clock(&walk, &ignored))
			table_walk(from, table, &walk);
}

struct bequests {
	struct plan_bequest *items;
	size_t count;
};

static int bequest_order(const void *left, const void *right)
{
	return (int)(((const struct plan_bequest *)left)->former -
		     ((const struct plan_bequest *)right)->former);
}

static void entry_bequeath(struct walk *walk, const struct affinity *entry)
{
	const struct plan_bequest wanted = { .former = hb_affinity_backend(entry->word) };
	const struct bequests bequests =
		array_search_all((struct bequests *)walk->context, &wanted, bequest_order);

	array_for_each(bequest, &bequests) {
		struct affinity copy = *entry;

		copy.key.service = bequest->service->id;
		copy.word = hb_affinity_with_backend(entry->word, bequest->heir->id);
		if (walk->program->config.incarnation)
			copy.word |= HB_AFFINITY_UNSENT;
		if (copy.key.service != entry->key.service) {
			entry_move(walk, &copy);
			continue;
		}
		/* Only a packet can have got in the way, and then only its time has changed. */
		for (struct affinity here = *entry;
		     hb_affinity_backend(here.word) == wanted.former &&
		     !affinity_replace(&here,
				       hb_affinity_with_backend(here.word, bequest->heir->id));)
			here = affinity_find(walk->program, &entry->key);
	}
}

void affinities_bequeath(const struct program *program, const struct plan *plan)
{
	struct bequests bequests = { plan->bequests.items, plan->bequests.count };
	struct walk walk = { program, .visit = entry_bequeath, &bequests };
	struct error ignored;

	if (!bequests.count || walk_read_clock(&walk, &ignored))
		return;
	array_unshare(&bequests);
	array_sort(&bequests, bequest_order);
	for (enum hb_policy_table table = 0; table < AFFINITY_TABLES; table++)
		table_walk(program, table, &walk);
	free(bequests.items);
}
