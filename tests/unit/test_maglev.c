// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <math.h>

#include "table/maglev.h"
#include "tables.h"

static const uint32_t primes[] = { 7, 13, 251, 1009, 4093, 65537 };

TEST(table_1_of_the_paper)
{
	const struct maglev_backend all[] = { { 3, 4, 1, 1 }, { 0, 2, 1, 2 }, { 3, 1, 1, 3 } };
	const struct maglev_backend without_2[] = { all[0], all[2] };
	uint16_t slots[7];

	maglev_fill(all, 3, slots, 7);
	assert_memory_equal(slots, ((uint16_t[]){ 2, 1, 2, 1, 3, 3, 1 }), sizeof(slots));
	maglev_fill(without_2, 2, slots, 7);
	assert_memory_equal(slots, ((uint16_t[]){ 1, 1, 1, 1, 3, 3, 3 }), sizeof(slots));
}

/* The definition, with no thought for speed. */
static void reference_fill(const struct maglev_backend *backends, size_t count, uint16_t *slots,
			   uint32_t size)
{
	uint64_t remainder[64] = { 0 }, quota[64] = { 0 }, taken[64] = { 0 }, next[64] = { 0 };
	uint64_t total = 0, left = size;

	for (size_t i = 0; i < count; i++)
		total += backends[i].weight;
	for (size_t i = 0; i < count; i++) {
		quota[i] = (uint64_t)size * backends[i].weight / total;
		remainder[i] = (uint64_t)size * backends[i].weight % total;
		left -= quota[i];
	}
	for (; left; left--) {
		size_t best = 0;

		for (size_t i = 0; i < count; i++)
			best = remainder[i] > remainder[best] ? i : best;
		quota[best]++;
		remainder[best] = 0;
	}
	memset(slots, 0xff, size * sizeof(*slots));
	for (uint32_t turn = 0; turn < size; turn++) {
		size_t best = count;
		uint32_t slot;

		for (size_t i = 0; i < count; i++) {
			uint64_t mine =
				best < count ? (2 * taken[i] + 1) * backends[best].weight : 0;
			uint64_t theirs =
				best < count ? (2 * taken[best] + 1) * backends[i].weight : 1;

			if (taken[i] < quota[i] &&
			    (mine < theirs ||
			     (mine == theirs && backends[i].weight > backends[best].weight)))
				best = i;
		}
		do
			slot = (backends[best].offset + next[best]++ * backends[best].skip) % size;
		while (slots[slot] != TABLE_NO_BACKEND);
		slots[slot] = backends[best].label;
		taken[best]++;
	}
}

TEST(the_builder_follows_the_definition)
{
	static uint16_t expected[65537], slots[65537];
	struct maglev_backend backends[64];
	uint64_t seed = 1;

	for (int round = 0; round < 120; round++) {
		uint32_t size = primes[round % ARRAY_SIZE(primes)];
		uint32_t heaviest = (uint32_t[]){ 1, 3, 100, 65535 }[random_below(&seed, 4)];
		size_t count = 1 + random_below(&seed, 64);

		for (size_t i = 0; i < count; i++)
			backends[i] = (struct maglev_backend){ random_below(&seed, size),
							       1 + random_below(&seed, size - 1),
							       1 + random_below(&seed, heaviest),
							       count - i };
		reference_fill(backends, count, expected, size);
		maglev_fill(backends, count, slots, size);
		assert_memory_equal(slots, expected, size * sizeof(*slots));
	}
}

TEST(shares_are_right_within_one_slot_in_any_order_and_scale)
{
	uint64_t seed = 2;

	for (int round = 0; round < 30; round++) {
		struct test_table *table = test_table_new(
			TABLE_MAGLEV, 1 + random_below(&seed, 200), primes[3 + round % 3]);
		uint64_t fingerprint;
		double total = 0;

		for (size_t i = 0; i < table->spec.count; i++)
			total += table->backends[i].weight = !i + random_below(&seed, 600);
		fingerprint = test_table_build(table);
		for (size_t i = 0; i < table->spec.count; i++)
			assert_true(fabs(table->owned[i] -
					 table->backends[i].weight / total * table->spec.size) < 1);
		test_table_shuffle(table, &seed);
		for (size_t i = 0; i < table->spec.count; i++)
			table->backends[i].weight *= 100;
		assert_int_equal(test_table_build(table), fingerprint);
		test_table_free(table);
	}
}

TEST(a_backend_at_weight_0_is_as_good_as_absent)
{
	struct test_table *table = test_table_new(TABLE_MAGLEV, 4, 1009);
	uint64_t four = test_table_build(table);
	uint64_t drained;

	table->backends[3].weight = 0;
	drained = test_table_build(table);
	table->spec.count = 3;
	assert_int_equal(test_table_build(table), drained);
	assert_int_not_equal(four, drained);
	table->spec.count = 1;
	table->backends[0].weight = 0;
	table_build(&table->spec, table->slots);
	for (uint32_t slot = 0; slot < table->spec.size; slot++)
		assert_int_equal(table->slots[slot], TABLE_NO_BACKEND);
	test_table_free(table);
}

TEST(a_removal_moves_few_other_slots)
{
	struct test_table *before = test_table_new(TABLE_MAGLEV, 100, 65537);
	struct test_table *after = test_table_new(TABLE_MAGLEV, 99, 65537);
	uint32_t needless = 0;

	test_table_build(before);
	test_table_build(after);
	for (uint32_t slot = 0; slot < 65537; slot++)
		needless += before->slots[slot] != 99 && before->slots[slot] != after->slots[slot];
	assert_in_range(needless, 1, 65537 / 100);
	test_table_free(before);
	test_table_free(after);
}

TEST(the_fingerprint_covers_the_key)
{
	struct test_table *table = test_table_new(TABLE_MAGLEV, 1, 7);
	uint64_t built_in = test_table_build(table);

	table_key_derive("another", &table->spec.key);
	assert_int_not_equal(test_table_build(table), built_in);
	test_table_free(table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(table_1_of_the_paper),
		cmocka_unit_test(the_builder_follows_the_definition),
		cmocka_unit_test(shares_are_right_within_one_slot_in_any_order_and_scale),
		cmocka_unit_test(a_backend_at_weight_0_is_as_good_as_absent),
		cmocka_unit_test(a_removal_moves_few_other_slots),
		cmocka_unit_test(the_fingerprint_covers_the_key),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
