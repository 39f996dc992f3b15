/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The backends that have a weight, as every algorithm takes them: by key, and hashed. */
#pragma once

#include "table/spec.h"

struct candidate {
	struct hb_backend_key key;
	uint32_t weight;
	uint64_t hash;
	uint16_t label; /* its place in the caller's list, which is what slots hold */
};

struct candidates {
	struct candidate *items;
	size_t count;
};

/* The n-th of a sequence of independent values for each seed. */
static inline uint64_t hash_sequence(uint64_t seed, uint64_t n)
{
	return hb_hash_finish(seed + (n + 1) * 0xd1342543de82ef95ULL);
}
