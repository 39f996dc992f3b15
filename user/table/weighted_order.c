// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "table/weighted_order.h"

#include <stdbool.h>
#include <stdlib.h>

#include "util/mem.h"

struct share {
	uint64_t key; /* sorts descending: first the remainder, later the weight */
	uint32_t quota;
	uint16_t index;
};

/* Backends of one weight. They take each turn together, so the heap is as small as can be. */
struct cohort {
	const struct share *shares;
	uint32_t count;
	uint32_t weight;
	uint32_t round;
};

static int share_order(const void *left, const void *right)
{
	const struct share *a = left;
	const struct share *b = right;

	if (a->key != b->key)
		return a->key > b->key ? -1 : 1;
	return a->index - b->index;
}

/* Gives the shares with the heaviest first. */
static struct share *shares_apportion(const uint32_t *weights, size_t count, uint32_t size)
{
	struct share *shares = mem_alloc(count, sizeof(*shares));
	uint32_t left = size;
	uint64_t total = 0;

	for (size_t i = 0; i < count; i++)
		total += weights[i];
	for (size_t i = 0; i < count; i++) {
		uint64_t exact = (uint64_t)weights[i] * size;

		shares[i] = (struct share){ exact % total, exact / total, i };
		left -= shares[i].quota;
	}
	mem_sort(shares, count, sizeof(*shares), share_order);
	for (size_t i = 0; i < count; i++) {
		shares[i].quota += i < left;
		shares[i].key = weights[shares[i].index];
	}
	mem_sort(shares, count, sizeof(*shares), share_order);
	return shares;
}

static bool cohort_is_before(const struct cohort *a, const struct cohort *b)
{
	uint64_t a_time = (2 * (uint64_t)a->round + 1) * b->weight;
	uint64_t b_time = (2 * (uint64_t)b->round + 1) * a->weight;

	return a_time < b_time || (a_time == b_time && a->weight > b->weight);
}

static void heap_sink_root(struct cohort *heap, size_t count)
{
	struct cohort sinking = heap[0];
	size_t at = 0;

	for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
		child += child + 1 < count && cohort_is_before(&heap[child + 1], &heap[child]);
		if (!cohort_is_before(&heap[child], &sinking))
			break;
		heap[at] = heap[child];
	}
	heap[at] = sinking;
}

void weighted_order(const uint32_t *weights, size_t count, uint16_t *turns, uint32_t size)
{
	struct share *shares = shares_apportion(weights, count, size);
	struct cohort *heap = mem_alloc(count, sizeof(*heap));
	size_t cohorts = 0;

	/* The heaviest have the earliest first turn, so this order is already a heap. */
	for (size_t i = 0; i < count; i++) {
		if (!i || shares[i].key != shares[i - 1].key)
			heap[cohorts++] = (struct cohort){ &shares[i], 0, shares[i].key, 0 };
		heap[cohorts - 1].count++;
	}
	while (cohorts) {
		/* Within a cohort, quotas never rise from one backend to the next. */
		for (uint32_t i = 0; i < heap->count && heap->shares[i].quota > heap->round; i++)
			*turns++ = heap->shares[i].index;
		if (++heap->round >= heap->shares[0].quota)
			heap[0] = heap[--cohorts];
		heap_sink_root(heap, cohorts);
	}
	free(heap);
	free(shares);
}
