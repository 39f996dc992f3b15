// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "table/rendezvous.h"

#include <stdlib.h>
#include <string.h>

#include "util/mem.h"

#define ONE (UINT64_C(1) << 32)
#define HALF_LN2 UINT64_C(1488522236) /* times ONE */

/* A backend's draw for one key. */
struct entry {
	const struct contender *contender;
	uint32_t draw;
};

static int candidate_order(const void *left, const void *right)
{
	const struct candidate *a = *(const struct candidate *const *)left;
	const struct candidate *b = *(const struct candidate *const *)right;

	return (int)(b->weight - a->weight) ?: (a > b) - (a < b);
}

void rendezvous_init(struct rendezvous *rendezvous, const struct candidates *candidates)
{
	ARRAY(const struct candidate *) sorted = { 0 };

	array_for_each(candidate, candidates)
		*array_push(&sorted) = candidate;
	array_sort(&sorted, candidate_order);
	array_for_each(each, &sorted)
		*array_push(rendezvous) =
			(struct contender){ (*each)->hash, (*each)->hash >> 32 | 1, (*each)->weight,
					    (*each)->label };
	free(sorted.items);
}

uint32_t rendezvous_slot_key(uint32_t slot)
{
	return hash_sequence(0, slot);
}

/*
 * -ln(1 - draw) / 2 in fixed point, which makes a uniform draw exponential. It is atanh's series
 * after scaling by a power of two, is right to about 1 in 10^7, and never falls as the draw rises.
 */
static uint64_t draw_time(uint32_t draw)
{
	int halvings = draw == UINT32_MAX ? 32 : __builtin_clz(~draw);
	uint64_t rest = (ONE - draw) << halvings;
	uint64_t z = ((ONE - rest) << 32) / (ONE + rest);
	uint64_t square = z * z >> 32;
	uint64_t series = 0;

#pragma GCC unroll 7
	for (int odd = 13; odd > 0; odd -= 2)
		series = ONE / odd + (series * square >> 32);
	return halvings * HALF_LN2 + (z * series >> 32);
}

/* By time over weight, then by draw, then by the contenders' own order. */
static bool entry_beats(struct entry a, struct entry b)
{
	if (a.contender->weight != b.contender->weight) {
		uint64_t a_time = draw_time(a.draw) * b.contender->weight;
		uint64_t b_time = draw_time(b.draw) * a.contender->weight;

		if (a_time != b_time)
			return a_time < b_time;
	}
	return a.draw != b.draw ? a.draw < b.draw : a.contender < b.contender;
}

uint16_t rendezvous_find(const struct rendezvous *rendezvous, uint32_t key, const uint32_t *room)
{
	struct entry best = { NULL, 0 };

	array_for_each(contender, rendezvous) {
		struct entry entry = { contender, draw_of(contender, key) };

		/* A later one is no heavier, so it needs a lower draw at the least. */
		if ((!best.contender || entry.draw < best.draw) &&
		    (!room || room[contender->label]) &&
		    (!best.contender || entry_beats(entry, best)))
			best = entry;
	}
	return best.contender ? best.contender->label : TABLE_NO_BACKEND;
}

size_t rendezvous_rank(const struct rendezvous *rendezvous, uint32_t key, uint16_t *ranked,
		       size_t wanted)
{
	struct entry *best = mem_alloc(wanted + 1, sizeof(*best));
	size_t count = 0;

	array_for_each(contender, rendezvous) {
		struct entry entry = { contender, draw_of(contender, key) };
		size_t at = count;

		if (count == wanted && entry.draw >= best[count - 1].draw)
			continue;
		for (; at && entry_beats(entry, best[at - 1]); at--)
			best[at] = best[at - 1];
		best[at] = entry;
		count += count < wanted;
	}
	for (size_t i = 0; i < count; i++)
		ranked[i] = best[i].contender->label;
	free(best);
	return count;
}

/* Backends of one weight compare by their draws alone, so each such cohort has one champion. */
static void tile_decide(struct tile *tile, const struct contender **owners,
			const struct rendezvous *rendezvous, const uint32_t *cohorts,
			draws_function draws)
{
	const struct contender *first = rendezvous->items;

	for (int at = 0; at < TILE_KEYS; at++) {
		owners[at] = first;
		tile->bars[at] = draw_of(first, tile->keys[at]);
	}
	for (; *cohorts; first += *cohorts++) {
		for (uint32_t beaten = draws(tile, first, *cohorts); beaten; beaten &= beaten - 1) {
			int at = __builtin_ctz(beaten);
			struct entry champion = { first + tile->winners[at], tile->draws[at] };

			if (entry_beats(champion, (struct entry){ owners[at], tile->bars[at] })) {
				owners[at] = champion.contender;
				tile->bars[at] = champion.draw;
			}
		}
	}
}

void rendezvous_fill(const struct rendezvous *rendezvous, uint16_t *slots, uint32_t size,
		     bool portable)
{
	uint32_t *cohorts = mem_alloc(rendezvous->count + 1, sizeof(*cohorts));
	draws_function draws = rendezvous_simd_choose(portable);
	const struct contender *owners[TILE_KEYS];
	struct tile tile;

	for (size_t i = 0, cohort = 0; i < rendezvous->count; i++) {
		cohort += i && rendezvous->items[i].weight != rendezvous->items[i - 1].weight;
		cohorts[cohort]++;
	}
	for (uint32_t start = 0; start < size; start += TILE_KEYS) {
		for (uint32_t at = 0; at < TILE_KEYS; at++)
			tile.keys[at] = rendezvous_slot_key(start + at);
		tile_decide(&tile, owners, rendezvous, cohorts, draws);
		for (uint32_t at = 0; at < TILE_KEYS && start + at < size; at++)
			slots[start + at] = owners[at]->label;
	}
	free(cohorts);
}
