// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* These values decide where live connections go. To change one is to raise HB_HASH_VERSION. */
#include <inttypes.h>
#include <stdio.h>

#include "layout.h"
#include "tables.h"

static void assert_golden(uint64_t value, const char *expected)
{
	char text[17];

	snprintf(text, sizeof(text), "%016" PRIx64, value);
	assert_string_equal(text, expected);
}

static uint64_t flow_hash(const char *from, const char *to, bool source_only)
{
	struct hb_addr source = address(from), destination = address(to);
	struct hb_tuple tuple = { source.word, destination.word,
				  htons(40000) | (uint32_t)htons(443) << 16, IPPROTO_TCP,
				  source.family == HB_IPV6 };
	struct table_key key;

	table_key_derive("halbach", &key);
	return source_only ? hb_hash_source(&key.flows, &tuple) : hb_hash_tuple(&key.flows, &tuple);
}

TEST(the_flow_hash)
{
	assert_int_equal(HB_HASH_VERSION, 1);
	assert_golden(flow_hash("198.51.100.7", "192.0.2.10", false), "9a76bd5989ba8e65");
	assert_golden(flow_hash("198.51.100.7", "192.0.2.10", true), "643cee70da5aae0e");
	assert_golden(flow_hash("2001:db8:c::7", "2001:db8:f::10", false), "4634023a5158033b");
	assert_golden(flow_hash("2001:db8:c::7", "2001:db8:f::10", true), "ea655bb4bdc51fb5");
}

/* Mixed families and weights. */
static uint64_t golden_table(enum table_algorithm algorithm, size_t count, uint32_t size,
			     uint32_t max_load)
{
	struct test_table *table = test_table_new(algorithm, count, size);
	uint64_t fingerprint;

	table->spec.method.max_load = max_load;
	table->backends[0].address = address("2001:db8:1::11");
	for (size_t i = 0; i < count; i += 3)
		table->backends[i].weight = TABLE_WEIGHT_SCALE * (50 + i);
	fingerprint = test_table_build(table);
	test_table_free(table);
	return fingerprint;
}

TEST(maglev_tables)
{
	assert_golden(golden_table(TABLE_MAGLEV, 3, 13, 0), "7c158d8d657e6c59");
	assert_golden(golden_table(TABLE_MAGLEV, 100, 65537, 0), "59fe4f51d3fbea08");
	assert_golden(golden_table(TABLE_MAGLEV, 1000, 1048573, 0), "0a1aa9e83e19759f");
}

TEST(rendezvous_tables)
{
	assert_golden(golden_table(TABLE_RENDEZVOUS, 3, 13, 0), "c6c52bc77167a654");
	assert_golden(golden_table(TABLE_RENDEZVOUS, 100, 65537, 0), "83bea32e9e86fd2e");
	assert_golden(golden_table(TABLE_RENDEZVOUS, 100, 65537, 1020), "e47d49256857c01a");
}

TEST(ring_tables)
{
	assert_golden(golden_table(TABLE_RING, 3, 13, 0), "62035d86bc31774a");
	assert_golden(golden_table(TABLE_RING, 100, 65537, 0), "8c669dbb9d887e8b");
	assert_golden(golden_table(TABLE_RING, 100, 65537, 1020), "937c9472b01d450c");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_flow_hash),
		cmocka_unit_test(maglev_tables),
		cmocka_unit_test(rendezvous_tables),
		cmocka_unit_test(ring_tables),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
