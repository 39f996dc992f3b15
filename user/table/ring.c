// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "table/ring.h"

#include <stdlib.h>
#include <sys/param.h>

#include "util/mem.h"

#define LABEL_MASK UINT64_C(0xffff)

static uint32_t ring_point_count(uint32_t weight, uint32_t default_points)
{
	return weight ? MAX(((uint64_t)weight * default_points + TABLE_DEFAULT_WEIGHT / 2) /
				    TABLE_DEFAULT_WEIGHT,
			    1)
		      : 0;
}

/*
 * Positions are uniform, so one pass into as many buckets as there are points leaves next to
 * nothing for an insertion sort. Both are stable and ignore labels: equal positions stay in address
 * order.
 */
static uint64_t *points_sort(const uint64_t *points, size_t count)
{
	uint32_t *starts = mem_alloc(count + 1, sizeof(*starts));
	uint64_t *sorted = mem_alloc(count, sizeof(*sorted));

	for (size_t i = 0; i < count; i++)
		starts[hb_hash_reduce(points[i], count) + 1]++;
	for (size_t i = 0; i < count; i++)
		starts[i + 1] += starts[i];
	for (size_t i = 0; i < count; i++)
		sorted[starts[hb_hash_reduce(points[i], count)]++] = points[i];
	for (size_t i = 1; i < count; i++) {
		uint64_t point = sorted[i];
		size_t at = i;

		for (; at && sorted[at - 1] > (point | LABEL_MASK); at--)
			sorted[at] = sorted[at - 1];
		sorted[at] = point;
	}
	free(starts);
	return sorted;
}

void ring_init(struct ring *ring, const struct candidates *candidates, uint32_t default_points)
{
	uint64_t *points;
	size_t count = 0;

	array_for_each(candidate, candidates)
		count += ring_point_count(candidate->weight, default_points);
	points = mem_alloc(count, sizeof(*points));
	ring->count = 0;
	array_for_each(candidate, candidates)
		for (uint32_t n = ring_point_count(candidate->weight, default_points); n--;)
			points[ring->count++] = (hash_sequence(candidate->hash, n) & ~LABEL_MASK) |
						candidate->label;
	ring->items = points_sort(points, count);
	free(points);
}

uint16_t ring_find(const struct ring *ring, uint64_t position, const uint32_t *room)
{
	size_t at = 0;

	position &= ~LABEL_MASK;
	for (size_t left = ring->count; left > 1; left -= left / 2)
		at += ring->items[at + left / 2 - 1] < position ? left / 2 : 0;
	at += ring->items[at] < position;
	for (;; at++) {
		uint16_t label = ring->items[at = at < ring->count ? at : 0];

		if (!room || room[label])
			return label;
	}
}

uint64_t ring_slot_position(uint32_t slot, uint32_t size)
{
	return UINT64_MAX / size * slot + UINT64_MAX / size / 2;
}

void ring_fill(const struct ring *ring, uint16_t *slots, uint32_t size)
{
	size_t at = 0;

	for (uint32_t slot = 0; slot < size; slot++) {
		uint64_t position = ring_slot_position(slot, size) & ~LABEL_MASK;

		while (at < ring->count && ring->items[at] < position)
			at++;
		slots[slot] = ring->items[at < ring->count ? at : 0];
	}
}
