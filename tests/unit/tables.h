/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Building tables in tests. */
#pragma once

#include "table/table.h"
#include "unit.h"

#define TEST_BACKENDS_MAX 1024

/* A table's backend, with short names for the parts of its key. */
union test_backend {
	struct table_backend whole;
	struct {
		struct hb_addr address;
		uint16_t port;
		uint32_t weight;
	};
};

_Static_assert(offsetof(union test_backend, weight) == offsetof(struct table_backend, weight) &&
		       sizeof(union test_backend) == sizeof(struct table_backend),
	       "the two forms must agree");

struct test_table {
	union test_backend backends[TEST_BACKENDS_MAX];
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
		table->backends[i].whole = (struct table_backend){ { .address = address_number(i) },
								   TABLE_DEFAULT_WEIGHT };
	table->spec = (struct table_spec){ .method = { algorithm, .ring_points = 160 },
					   .size = size,
					   .backends = &table->backends->whole,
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
		union test_backend *other = &table->backends[random_below(seed, i)];
		union test_backend last = table->backends[i - 1];

		table->backends[i - 1] = *other;
		*other = last;
	}
}

static inline void test_table_free(struct test_table *table)
{
	free(table->slots);
	free(table);
}
