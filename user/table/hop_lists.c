// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "table/hop_lists.h"

#include <stdlib.h>
#include <string.h>

#include "util/mem.h"

/* The best-ranked are the likeliest owners, so those make the list; the doubtful go last. */
static void hop_list_fill(uint16_t *hop_list, const uint16_t *ranked, size_t count,
			  const uint8_t *standings)
{
	uint16_t hops[HB_HOPS_MAX];
	size_t length = 0;

	for (size_t i = 0; i < count && length < HB_HOPS_MAX; i++)
		if (ranked[i] != hop_list[0])
			hops[length++] = ranked[i];
	for (int doubtful = 0; doubtful < 2; doubtful++)
		for (size_t i = 0; i < length; i++)
			if ((standings[hops[i]] == STANDING_DOUBTFUL) == doubtful)
				*++hop_list = hops[i];
}

void hop_lists_build(const struct table_spec *spec, const uint8_t *standings, uint16_t *entries)
{
	struct table_backend *takers = mem_copy(spec->backends, spec->count, sizeof(*takers));
	struct table_native *native = table_native_open(spec);
	struct table_spec of_takers = *spec;

	for (size_t i = 0; i < spec->count; i++)
		takers[i].weight *= standings[i] == STANDING_TAKES;
	of_takers.backends = takers;
	memset(entries, 0xff, hb_hop_list_index(spec->size, spec->size) * sizeof(*entries));
	table_build(&of_takers, entries);
	for (uint32_t slot = 0; slot < spec->size; slot++) {
		uint16_t *hop_list = &entries[hb_hop_list_index(spec->size, slot)];
		uint16_t ranked[HB_HOP_LIST_SIZE];

		hop_list[0] = entries[slot];
		hop_list_fill(hop_list, ranked,
			      table_native_rank(native, slot, ranked, HB_HOP_LIST_SIZE), standings);
	}
	table_native_close(native);
	free(takers);
}
