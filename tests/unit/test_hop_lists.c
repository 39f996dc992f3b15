// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Who a balancer with no history finds, after the backends have changed. */
#include <stdlib.h>
#include <string.h>

#include "table/hop_lists.h"
#include "unit.h"
#include "util/mem.h"

#define SIZE 16381
#define MOST 200

struct pool {
	struct table_backend backends[MOST];
	uint8_t standings[MOST];
	size_t count;
};

static void pool_grow(struct pool *pool, size_t count)
{
	for (; pool->count < count; pool->count++)
		pool->backends[pool->count] =
			(struct table_backend){ { .address = { { pool->count + 1 }, HB_IPV4 } },
						TABLE_DEFAULT_WEIGHT * (1 + pool->count % 3) };
}

static uint16_t *pool_build(const struct pool *pool)
{
	struct table_spec spec = { .method.algorithm = TABLE_RENDEZVOUS,
				   .size = SIZE,
				   .backends = pool->backends,
				   .count = pool->count };
	uint16_t *entries = mem_alloc(hb_hop_list_index(SIZE, SIZE), sizeof(*entries));

	table_key_derive("chains", &spec.key);
	hop_lists_build(&spec, pool->standings, entries);
	return entries;
}

/* The share of slots whose owner in a pool of `before` is in no stop of the changed pool. */
static double lost(size_t before, size_t drained, size_t added)
{
	struct pool pool = { .count = 0 };
	uint32_t missing = 0;
	uint16_t *owners;
	uint16_t *now;

	pool_grow(&pool, before);
	owners = pool_build(&pool);
	pool_grow(&pool, before + added);
	memset(pool.standings, STANDING_KEEPS, drained);
	now = pool_build(&pool);
	for (uint32_t slot = 0; slot < SIZE; slot++) {
		const uint16_t *hop_list = &now[hb_hop_list_index(SIZE, slot)];

		assert_int_equal(hop_list[0], now[slot]);
		assert_true(hop_list[0] >= drained);
		missing += mem_index(&owners[slot], hop_list, HB_HOP_LIST_SIZE,
				     sizeof(*hop_list)) == HB_HOP_LIST_SIZE;
	}
	free(owners);
	free(now);
	print_message("%zu backends, %zu drained, %zu added: %.3f%% lost\n", before, drained, added,
		      100.0 * missing / SIZE);
	return (double)missing / SIZE;
}

static void drains_and_seven_additions_lose_nothing(UNUSED void **state)
{
	assert_true(lost(8, 3, 1) == 0);
	assert_true(lost(100, 90, 6) == 0);
	assert_true(lost(10, 0, 7) == 0);
	assert_true(lost(20, 20, 0) == 0);
}

static void faster_growth_loses_the_eighth_power_of_the_newcomers_share(UNUSED void **state)
{
	assert_in_range(lost(100, 0, 25) * 1e5, 0, 10);
	assert_in_range(lost(100, 0, 50) * 1e5, 0, 40);
	assert_in_range(lost(100, 0, 100) * 1e5, 200, 500);
}

static void the_doubtful_come_last(UNUSED void **state)
{
	struct pool pool = { .standings = { STANDING_DOUBTFUL, STANDING_KEEPS } };
	uint32_t listed = 0;
	uint16_t *entries;

	pool_grow(&pool, 6);
	entries = pool_build(&pool);
	for (uint32_t slot = 0; slot < SIZE; slot++) {
		const uint16_t *hop_list = &entries[hb_hop_list_index(SIZE, slot)];
		size_t at =
			mem_index(&(uint16_t){ 0 }, hop_list, HB_HOP_LIST_SIZE, sizeof(*hop_list));

		listed += at < HB_HOP_LIST_SIZE;
		assert_true(at == HB_HOP_LIST_SIZE || at == HB_HOPS_MAX ||
			    hop_list[at + 1] == TABLE_NO_BACKEND);
	}
	assert_true(listed > 0);
	free(entries);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(drains_and_seven_additions_lose_nothing),
		cmocka_unit_test(faster_growth_loses_the_eighth_power_of_the_newcomers_share),
		cmocka_unit_test(the_doubtful_come_last),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
