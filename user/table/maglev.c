// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "table/maglev.h"

#include <stdlib.h>
#include <string.h>

#include "table/table.h"
#include "table/turns.h"
#include "util/mem.h"

void maglev_fill(const struct maglev_backend *backends, size_t count, uint16_t *slots,
		 uint32_t size)
{
	uint32_t *weights = mem_alloc(count, sizeof(*weights));
	uint32_t *next = mem_alloc(count, sizeof(*next));
	uint16_t *turns = mem_alloc(size, sizeof(*turns));

	for (size_t i = 0; i < count; i++) {
		weights[i] = backends[i].weight;
		next[i] = backends[i].offset;
	}
	turns_schedule(weights, count, turns, size);
	memset(slots, 0xff, size * sizeof(*slots));
	for (uint32_t turn = 0; turn < size; turn++) {
		const struct maglev_backend *backend = &backends[turns[turn]];
		uint32_t slot = next[turns[turn]];

		while (slots[slot] != TABLE_NO_BACKEND)
			slot += backend->skip - (slot + backend->skip >= size ? size : 0);
		slots[slot] = backend->label;
		next[turns[turn]] = slot;
	}
	free(turns);
	free(next);
	free(weights);
}
