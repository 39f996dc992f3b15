// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "table/maglev.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "table/weighted_order.h"
#include "util/mem.h"

#define BATCH 8
#define GROUP 8

/*
 * Slot by slot, the search ends with a mispredicted branch at almost every turn, and that costs
 * more than the reads. So a backend looks at BATCH slots at once.
 */
struct walker {
	uint32_t ahead[BATCH + 1]; /* multiples of its skip */
	uint32_t at;
	uint16_t label;
};

struct fill {
	uint16_t *slots;
	uint32_t size;
	uint8_t *vacant; /* twice over, so that looking ahead never has to wrap */
};

/* By arithmetic, or the compiler may make it a branch, which would be a coin toss. */
static uint32_t wrap(uint32_t slot, uint32_t size)
{
	uint32_t less = slot - size;

	return less + (size & (uint32_t)((int32_t)less >> 31));
}

/* The first vacant slot from `at` on. */
static inline uint32_t walker_search(const struct walker *walker, uint32_t at,
				     const struct fill fill, int batch)
{
	for (;; at = wrap(at + walker->ahead[batch], fill.size)) {
		const uint8_t *from = fill.vacant + at;
		unsigned int found = 0;

#pragma GCC unroll 8
		for (int i = 0; i < batch; i++)
			found |= (unsigned int)from[walker->ahead[i]] << i;
		if (found)
			return wrap(at + walker->ahead[__builtin_ctz(found)], fill.size);
	}
}

/*
 * GROUP turns search before any of them claims, so that no search waits for the store of the one
 * before. Now and then a slot has gone by the time that it is claimed, and the search goes on.
 */
static inline void fill_group(const struct fill fill, struct walker *walkers, const uint16_t *turns,
			      int batch)
{
	uint32_t found[GROUP];

	for (int i = 0; i < GROUP; i++)
		found[i] = walker_search(&walkers[turns[i]], walkers[turns[i]].at, fill, batch);
	for (int i = 0; i < GROUP; i++) {
		struct walker *walker = &walkers[turns[i]];
		uint32_t at = found[i];

		if (__builtin_expect(!fill.vacant[at], 0))
			at = walker_search(walker, at, fill, batch);
		fill.vacant[at] = fill.vacant[at + fill.size] = 0;
		fill.slots[at] = walker->label;
		walker->at = wrap(at + walker->ahead[1], fill.size);
	}
}

/* Modulo a prime, by Fermat's little theorem. */
static uint64_t inverse(uint64_t number, uint32_t prime)
{
	uint64_t result = 1;

	for (uint32_t exponent = prime - 2; exponent; exponent /= 2) {
		result = exponent & 1 ? result * number % prime : result;
		number = number * number % prime;
	}
	return result;
}

/*
 * With few slots left it is quicker to rank them than to search. A slot's place in a backend's
 * order is (slot - offset) / skip modulo the size. As a 64-bit fraction of the size that is one
 * multiplication, whose rounding is far too small to change the order.
 */
static void fill_last(const struct fill fill, const struct maglev_backend *backends,
		      const uint16_t *turns, uint32_t left)
{
	uint32_t *vacant = mem_alloc(left, sizeof(*vacant));
	const uint8_t *found = fill.vacant;

	for (uint32_t i = 0; i < left; i++) {
		found = rawmemchr(found, 1);
		vacant[i] = found++ - fill.vacant;
	}
	for (; left; turns++) {
		const struct maglev_backend *backend = &backends[*turns];
		uint64_t step =
			((unsigned __int128)inverse(backend->skip, fill.size) << 64) / fill.size;
		uint64_t best = UINT64_MAX;

		for (uint32_t i = 0; i < left; i++) {
			uint64_t rank = (((uint64_t)vacant[i] - backend->offset) * step &
					 ~UINT64_C(0xffff)) |
					i;

			best = rank < best ? rank : best;
		}
		fill.slots[vacant[best & 0xffff]] = backend->label;
		vacant[best & 0xffff] = vacant[--left];
	}
	free(vacant);
}

void maglev_fill(const struct maglev_backend *backends, size_t count, uint16_t *slots,
		 uint32_t size)
{
	const struct fill fill = { slots, size, mem_alloc(size, 2) };
	struct walker *walkers = mem_alloc(count, sizeof(*walkers));
	uint32_t *weights = mem_alloc(count, sizeof(*weights));
	uint16_t *turns = mem_alloc(size, sizeof(*turns));
	uint32_t ranked = 1;
	uint32_t turn = 0;

	assert(size > 2);
	for (size_t i = 0; i < count; i++) {
		weights[i] = backends[i].weight;
		walkers[i] =
			(struct walker){ .at = backends[i].offset, .label = backends[i].label };
		for (int k = 1; k <= BATCH; k++)
			walkers[i].ahead[k] =
				wrap(walkers[i].ahead[k - 1] + backends[i].skip, size);
	}
	weighted_order(weights, count, turns, size);
	memset(fill.vacant, 1, 2 * (size_t)size);
	/* A search reads size / left slots, and ranking reads `left`. */
	while (ranked * ranked < size)
		ranked++;
	for (; turn + GROUP <= size / 2; turn += GROUP)
		fill_group(fill, walkers, turns + turn, BATCH / 2);
	for (; turn + GROUP <= size - ranked; turn += GROUP)
		fill_group(fill, walkers, turns + turn, BATCH);
	fill_last(fill, backends, turns + turn, size - turn);
	free(fill.vacant);
	free(turns);
	free(weights);
	free(walkers);
}
