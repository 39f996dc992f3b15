/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Rendezvous hashing (Thaler and Ravishankar, 1998), with exact weights: for each key every backend
 * draws an exponential time, divided by its weight, and the earliest wins. It is all in integers.
 */
#pragma once

#include "table/candidates.h"
#include "table/rendezvous_simd.h"

/* The heaviest first, and then by key. This order breaks ties. */
struct rendezvous {
	struct contender *items;
	size_t count;
};

void rendezvous_init(struct rendezvous *rendezvous, const struct candidates *candidates);
uint32_t rendezvous_slot_key(uint32_t slot);
/* With `room`, which is by label, it passes over the backends that have none. */
uint16_t rendezvous_find(const struct rendezvous *rendezvous, uint32_t key, const uint32_t *room);
size_t rendezvous_rank(const struct rendezvous *rendezvous, uint32_t key, uint16_t *ranked,
		       size_t wanted);
void rendezvous_fill(const struct rendezvous *rendezvous, uint16_t *slots, uint32_t size,
		     bool portable);
