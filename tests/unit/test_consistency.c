// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Properties of the ring and of rendezvous hashing, with and without a cap. */
#include <math.h>

#include "tables.h"

static const enum table_algorithm both[] = { TABLE_RING, TABLE_RENDEZVOUS };
static const uint32_t primes[] = { 251, 1009, 4093, 16381 };

/* Some with one weight, some with a few, some with every weight different. */
static struct test_table *random_table(enum table_algorithm algorithm, uint64_t *seed)
{
	struct test_table *table = test_table_new(algorithm, 2 + random_below(seed, 60),
						  primes[random_below(seed, ARRAY_SIZE(primes))]);
	uint32_t kinds = (uint32_t[]){ 1, 3, 500 }[random_below(seed, 3)];

	for (size_t i = 0; i < table->spec.count; i++)
		table->backends[i].weight = (1 + random_below(seed, kinds)) * 5000 / kinds;
	table->spec.key.backends[0] = random_next(seed);
	return table;
}

static double weight_of_all(const struct test_table *table)
{
	double total = 0;

	for (size_t i = 0; i < table->spec.count; i++)
		total += table->backends[i].weight;
	return total;
}

TEST(neither_order_nor_cpu_changes_a_table)
{
	uint64_t seed = 10;

	for (int round = 0; round < 80; round++) {
		struct test_table *table = random_table(both[round % 2], &seed);
		uint64_t fingerprint;

		table->spec.method.max_load = round % 4 < 2 ? 0 : 1000 + random_below(&seed, 200);
		fingerprint = test_table_build(table);
		test_table_shuffle(table, &seed);
		assert_int_equal(test_table_build(table), fingerprint);
		table->spec.portable = true;
		assert_int_equal(test_table_build(table), fingerprint);
		test_table_free(table);
	}
}

TEST(a_change_moves_slots_only_to_or_from_its_own_backend)
{
	uint64_t seed = 11;

	for (int round = 0; round < 120; round++) {
		struct test_table *table = random_table(both[round % 2], &seed);
		uint32_t changed = random_below(&seed, table->spec.count);
		uint32_t weight = table->backends[changed].weight;
		uint16_t *heavier;

		test_table_build(table);
		heavier = mem_copy(table->slots, table->spec.size, sizeof(*heavier));
		/* Read backwards, a removal is an addition, and a lower weight a higher one. */
		table->backends[changed].weight = round % 3 ? random_below(&seed, weight) : 0;
		test_table_build(table);
		for (uint32_t slot = 0; slot < table->spec.size; slot++)
			assert_true(heavier[slot] == table->slots[slot] ||
				    heavier[slot] == changed);
		free(heavier);
		test_table_free(table);
	}
}

TEST(the_table_agrees_with_the_native_form)
{
	uint64_t seed = 12;

	for (int round = 0; round < 30; round++) {
		struct test_table *table = random_table(both[round % 2], &seed);
		struct table_native *native = table_native_open(&table->spec);
		uint64_t arc = UINT64_MAX / table->spec.size;

		test_table_build(table);
		for (uint32_t slot = 0; slot < table->spec.size; slot++) {
			uint16_t found;

			if (both[round % 2] == TABLE_RING)
				found = table_native_find(native, slot * arc + arc / 2);
			else
				assert_int_equal(table_native_rank(native, slot, &found, 1), 1);
			assert_int_equal(found, table->slots[slot]);
		}
		table_native_close(native);
		test_table_free(table);
	}
}

TEST(a_slots_ranking_is_the_order_in_which_backends_would_inherit_it)
{
	uint64_t seed = 13;

	for (int round = 0; round < 12; round++) {
		struct test_table *table = random_table(TABLE_RENDEZVOUS, &seed);
		struct table_native *native = table_native_open(&table->spec);
		uint32_t slot = random_below(&seed, 251);
		uint16_t ranked[100];

		table->spec.size = 251;
		assert_int_equal(table_native_rank(native, slot, ranked, ARRAY_SIZE(ranked)),
				 table->spec.count);
		for (size_t rank = 0; rank < table->spec.count; rank++) {
			test_table_build(table);
			assert_int_equal(table->slots[slot], ranked[rank]);
			table->backends[ranked[rank]].weight = 0;
		}
		table_native_close(native);
		test_table_free(table);
	}
}

/* Weighting by repeating or scaling a score is biased by far more than these 4.5 sigmas. */
TEST(rendezvous_shares_are_exactly_the_weights)
{
	static const uint32_t weights[][4] = {
		{ 1, 2, 3, 4 }, { 1, 10, 0, 0 }, { 100, 101, 655350, 1000 }, { 7, 7, 7, 20 }
	};

	for (size_t set = 0; set < ARRAY_SIZE(weights); set++) {
		struct test_table *table = test_table_new(TABLE_RENDEZVOUS, 4, 1048573);

		for (size_t i = 0; i < 4; i++)
			table->backends[i].weight = weights[set][i];
		test_table_build(table);
		for (size_t i = 0; i < 4; i++) {
			double share = weights[set][i] / weight_of_all(table);

			assert_true(fabs(table->owned[i] - share * table->spec.size) <=
				    4.5 * sqrt(table->spec.size * share * (1 - share)));
		}
		test_table_free(table);
	}
}

TEST(ring_shares_follow_the_weights_as_closely_as_their_points_allow)
{
	struct test_table *table = test_table_new(TABLE_RING, 20, 655373);

	for (size_t i = 0; i < 20; i++)
		table->backends[i].weight = (1 + i) * TABLE_DEFAULT_WEIGHT;
	test_table_build(table);
	for (size_t i = 0; i < 20; i++) {
		double fair = table->backends[i].weight / weight_of_all(table) * table->spec.size;

		assert_true(fabs(table->owned[i] / fair - 1) < 4 / sqrt(160.0 * (1 + i)));
	}
	test_table_free(table);
}

TEST(a_ring_has_160_points_for_the_default_weight_and_never_none)
{
	struct test_table *table = test_table_new(TABLE_RING, 3, 251);
	struct table_native *native;

	table->backends[1].weight = TABLE_DEFAULT_WEIGHT / 2;
	table->backends[2].weight = 1;
	native = table_native_open(&table->spec);
	assert_int_equal(table_native_bytes(native), (160 + 80 + 1) * sizeof(uint64_t));
	table_native_close(native);
	test_table_free(table);
}

TEST(no_backend_exceeds_the_cap)
{
	uint64_t seed = 14;
	int bound = 0;

	for (int round = 0; round < 100; round++) {
		struct test_table *table = random_table(both[round % 2], &seed);
		uint64_t uncapped = test_table_build(table);

		table->spec.method.max_load = round % 5 ? 1000 + random_below(&seed, 100) : 1000;
		bound += test_table_build(table) != uncapped;
		for (size_t i = 0; i < table->spec.count; i++)
			assert_true(table->owned[i] < 1 + table->spec.method.max_load / 1000.0 *
								      table->spec.size *
								      table->backends[i].weight /
								      weight_of_all(table));
		table->spec.method.max_load = 100000;
		assert_int_equal(test_table_build(table), uncapped);
		test_table_free(table);
	}
	assert_true(bound > 80);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(neither_order_nor_cpu_changes_a_table),
		cmocka_unit_test(a_change_moves_slots_only_to_or_from_its_own_backend),
		cmocka_unit_test(the_table_agrees_with_the_native_form),
		cmocka_unit_test(a_slots_ranking_is_the_order_in_which_backends_would_inherit_it),
		cmocka_unit_test(rendezvous_shares_are_exactly_the_weights),
		cmocka_unit_test(ring_shares_follow_the_weights_as_closely_as_their_points_allow),
		cmocka_unit_test(a_ring_has_160_points_for_the_default_weight_and_never_none),
		cmocka_unit_test(no_backend_exceeds_the_cap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
