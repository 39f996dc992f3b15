/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Karger's ring: each backend has points on a circle, and a key belongs to the next one clockwise.
 */
#pragma once

#include "table/candidates.h"

/* Sorted. A point's position is above the label, which is in its low 16 bits. */
struct ring {
	uint64_t *items;
	size_t count;
};

/*
 * A backend's points are the first of one sequence, so a change of weight only adds or drops some.
 */
void ring_init(struct ring *ring, const struct candidates *candidates, uint32_t default_points);
/* With `room`, which is by label, it passes over the backends that have none. */
uint16_t ring_find(const struct ring *ring, uint64_t position, const uint32_t *room);
/* The middle of the arc of hashes that go to the slot. */
uint64_t ring_slot_position(uint32_t slot, uint32_t size);
void ring_fill(const struct ring *ring, uint16_t *slots, uint32_t size);
