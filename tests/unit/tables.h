/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Building tables in tests. */
#pragma once

#include "table/table.h"
#include "unit.h"

#define TEST_BACKENDS_MAX 1024

struct test_table {
	struct table_backend backends[TEST_BACKENDS_MAX];
	struct table_spec spec;
	uint16_t *slots;
	uint32_t owned[TEST_BACKENDS_MAX];
};

/* With equal weights, and not built yet. */
static inline struct test_table *test_table_new(enum table_algorithm algorithm, size_t count,
						uint32_t size)
{
	struct test_table *table = mem_alloc(1, sizeof(*table));

	for (size_t i = 0; i < count; i++)
		table->backends[i] =
			(struct table_backend){ address_number(i), TABLE_DEFAULT_WEIGHT };
	table->spec = (struct table_spec){ .method = { algorithm, .ring_points = 160 },
					   .size = size,
					   .backends = table->backends,
					   .count = count };
	table_key_derive("halbach", &table->spec.key);
	table->slots = mem_alloc(size, sizeof(*table->slots));
	return table;
}

/* Gives the fingerprint. */
static inline uint64_t test_table_build(struct test_table *table)
{
	table_build(&table->spec, table->slots);
	memset(table->owned, 0, sizeof(table->owned));
	for (uint32_t slot = 0; slot < table->spec.size; slot++) {
		assert_true(table->slots[slot] < table->spec.count);
		table->owned[table->slots[slot]]++;
	}
	return table_fingerprint(&table->spec, table->slots);
}

static inline void test_table_shuffle(struct test_table *table, uint64_t *seed)
{
	for (size_t i = table->spec.count; i > 1; i--) {
		struct table_backend *other = &table->backends[random_below(seed, i)];
		struct table_backend last = table->backends[i - 1];

		table->backends[i - 1] = *other;
		*other = last;
	}
}

static inline void test_table_free(struct test_table *table)
{
	free(table->slots);
	free(table);
}
