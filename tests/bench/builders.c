// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Entry points for timing the table builders from Python. A peer's library has the same one. */
#include <stdlib.h>

#include "table/table.h"
#include "util/mem.h"

long bench_build_maglev(uint32_t backends, uint32_t size, uint32_t seed);
long bench_build_rendezvous(uint32_t backends, uint32_t size, uint32_t seed, bool portable,
			    uint32_t weights);

/* With that many different weights. Returns the number of slots that were filled. */
static long build(struct table_spec spec, uint32_t seed, uint32_t weights)
{
	struct table_backend *list = mem_alloc(spec.count, sizeof(*list));
	uint16_t *slots = mem_alloc(spec.size, sizeof(*slots));
	long filled = 0;

	for (uint32_t i = 0; i < spec.count; i++)
		list[i] = (struct table_backend){
			{ .address = { { seed << 16 | i }, HB_IPV4 } },
			TABLE_DEFAULT_WEIGHT + i % weights * TABLE_DEFAULT_WEIGHT / weights
		};
	spec.backends = list;
	table_build(&spec, slots);
	for (uint32_t slot = 0; slot < spec.size; slot++)
		filled += slots[slot] < spec.count;
	free(slots);
	free(list);
	return filled;
}

long bench_build_maglev(uint32_t backends, uint32_t size, uint32_t seed)
{
	return build((struct table_spec){ .method.algorithm = TABLE_MAGLEV,
					  .size = size,
					  .count = backends },
		     seed, 1);
}

long bench_build_rendezvous(uint32_t backends, uint32_t size, uint32_t seed, bool portable,
			    uint32_t weights)
{
	return build((struct table_spec){ .method.algorithm = TABLE_RENDEZVOUS,
					  .size = size,
					  .count = backends,
					  .portable = portable },
		     seed, weights);
}
