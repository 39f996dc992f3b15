// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The spare capacity that 1,000 backends need, against section 5.3 of the Maglev paper. The paper
 * has one run of each; a run's standard deviation is about 4.5 points in the small table, and 1.5
 * in the large one.
 */
#include "table/measure.h"
#include "tables.h"

#define SMALL 65537
#define LARGE 655373

/* In percent: a mean over the hash keys that `halbach simulate` uses. */
static float spare_capacity(enum table_algorithm algorithm, uint32_t size, uint32_t trials)
{
	struct test_table *table = test_table_new(algorithm, 1000, size);
	double sum = 0;

	table->spec.method.ring_points = 1000;
	for (uint32_t trial = 0; trial < trials; trial++) {
		char *key = mem_format("halbach%.0u", trial);

		table_key_derive(key, &table->spec.key);
		table_build(&table->spec, table->slots);
		sum += measure_balance(&(struct experiment){ .spec = table->spec }, table->slots)
			       .peak;
		free(key);
	}
	test_table_free(table);
	return 100 * (sum / trials - 1);
}

TEST(maglev_needs_almost_none)
{
	assert_true(spare_capacity(TABLE_MAGLEV, SMALL, 1) < 0.8);
	assert_true(spare_capacity(TABLE_MAGLEV, LARGE, 1) < 0.8);
}

TEST(rendezvous_needs_what_the_paper_says)
{
	assert_float_equal(spare_capacity(TABLE_RENDEZVOUS, SMALL, 4), 49.5, 11);
	assert_float_equal(spare_capacity(TABLE_RENDEZVOUS, LARGE, 4), 12.3, 1.5);
}

TEST(a_dense_ring_does_as_rendezvous_does)
{
	/* Not the paper's 29.7: docs/hashing.md says why. */
	assert_float_equal(spare_capacity(TABLE_RING, SMALL, 4), 41, 6);
	assert_float_equal(spare_capacity(TABLE_RING, LARGE, 4), 10.3, 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(maglev_needs_almost_none),
		cmocka_unit_test(rendezvous_needs_what_the_paper_says),
		cmocka_unit_test(a_dense_ring_does_as_rendezvous_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
