// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/policies/rates.h"

#include <sodium.h>
#include <sys/param.h>

#define IMPORT_TRIES 4
#define SETS_PER_SWEEP 1024

/* The client's entry, or the one that would give way to it. */
static __u64 *rate_place(const struct program *program, uint64_t hash, uint64_t now)
{
	struct hb_rate_set *sets = program->policy_tables[HB_TABLE_RATES];
	__u64 *words = sets[hash % HB_RATE_SETS].words;
	__u64 *best = words;

	for (__u64 *word = words; word < words + HB_RATE_WAYS; word++)
		if (hb_rate_rank(*word, hb_rate_fingerprint(hash), now) <
		    hb_rate_rank(*best, hb_rate_fingerprint(hash), now))
			best = word;
	return best;
}

static uint64_t own_debt(__u64 word, uint64_t hash, uint64_t now)
{
	return hb_rate_fingerprint(word) == hb_rate_fingerprint(hash) ? hb_rate_debt(word, now) : 0;
}

uint64_t rate_debt(const struct program *program, uint64_t hash, uint64_t now)
{
	return own_debt(*rate_place(program, hash, now), hash, now);
}

void rate_import(const struct program *program, uint64_t hash, uint64_t spent, uint64_t debt,
		 uint64_t now)
{
	struct hb_rate_set *set =
		(struct hb_rate_set *)program->policy_tables[HB_TABLE_RATES] + hash % HB_RATE_SETS;

	for (int try = 0; try < IMPORT_TRIES; try++) {
		__u64 *at = rate_place(program, hash, now);
		const __u64 word = __atomic_load_n(at, __ATOMIC_RELAXED);
		const uint64_t own = own_debt(word, hash, now);
		/* Without a debt here, time has paid off as much of it as at the peer. */
		const uint64_t sum = MAX(own ? own + spent : 0, debt);

		if (!__sync_bool_compare_and_swap(at, word,
						  hb_rate_pack(hb_rate_fingerprint(hash),
							       HB_RATE_HITS_MAX,
							       now + MIN(sum, HB_RATE_DEBT_MAX))))
			continue;
		if (!own)
			set->unsent[at - set->words] = 0;
		return;
	}
}

void rates_sweep(const struct program *program)
{
	struct hb_rate_set *sets = program->policy_tables[HB_TABLE_RATES];
	const uint32_t first = randombytes_uniform(HB_RATE_SETS / SETS_PER_SWEEP) * SETS_PER_SWEEP;
	struct error ignored;
	uint64_t fine;

	if (!sets || program_fine_now(program, &fine, &ignored))
		return;
	for (uint32_t set = first; set < first + SETS_PER_SWEEP; set++) {
		for (__u64 *at = sets[set].words; at < sets[set].words + HB_RATE_WAYS; at++) {
			const __u64 word = __atomic_load_n(at, __ATOMIC_RELAXED);

			if (word && !hb_rate_debt(word, fine >> HB_RATE_TIME_SHIFT))
				__sync_bool_compare_and_swap(at, word, 0);
		}
	}
}
