// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Entry points for timing the table builders from Python. A peer's library has the same one. */
#include <stdlib.h>

#include "table/table.h"
#include "util/mem.h"

long bench_build_maglev(uint32_t backends, uint32_t size, uint32_t seed);

/* Returns the number of slots that were filled. */
long bench_build_maglev(uint32_t backends, uint32_t size, uint32_t seed)
{
	struct table_backend *list = mem_alloc(backends, sizeof(*list));
	struct table_spec spec = {
		.algorithm = TABLE_MAGLEV, .size = size, .backends = list, .count = backends
	};
	uint16_t *slots = mem_alloc(size, sizeof(*slots));
	long filled = 0;

	for (uint32_t i = 0; i < backends; i++)
		list[i] = (struct table_backend){ { { seed << 16 | i }, HB_IPV4 }, 100 };
	table_build(&spec, slots);
	for (uint32_t slot = 0; slot < size; slot++)
		filled += slots[slot] < backends;
	free(slots);
	free(list);
	return filled;
}
