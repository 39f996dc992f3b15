// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tables.h"

static const char *const ordered[] = { "10.0.0.1",	"10.0.0.1:80", "10.0.0.1:256",
				       "10.0.0.2",	"2001:db8::1", "[2001:db8::1]:80",
				       "2001:db8::1:80" };

TEST(keys_are_ordered_by_address_and_then_port)
{
	for (size_t i = 0; i < ARRAY_SIZE(ordered); i++) {
		struct hb_backend_key a = backend_key(ordered[i]);

		assert_string_equal(backend_key_text(&a).text, ordered[i]);
		for (size_t j = 0; j < ARRAY_SIZE(ordered); j++) {
			struct hb_backend_key b = backend_key(ordered[j]);

			assert_int_equal(backend_key_order(&a, &b) < 0, i < j);
			assert_int_equal(backend_key_equal(&a, &b), i == j);
		}
	}
}

TEST(bad_keys_are_refused)
{
	static const struct {
		const char *text;
		const char *message;
	} cases[] = {
		{ "10.0.0.1:0", "cannot be 0" },
		{ "10.0.0.1:65536", "port" },
		{ "127.0.0.1:80", "loopback" },
		{ "[2001:db8::1]", "is not like" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct hb_backend_key key;
		struct error err;

		assert_int_equal(backend_key_parse(cases[i].text, &key, &err), -1);
		assert_contains(err.text, cases[i].message);
	}
}

TEST(backends_on_one_address_share_a_table_evenly_in_any_order)
{
	for (enum table_algorithm algorithm = TABLE_MAGLEV; algorithm <= TABLE_MODULO;
	     algorithm++) {
		struct test_table *table = test_table_new(algorithm, 4, 65537);
		uint64_t fingerprint;
		uint64_t seed = 1;

		for (size_t i = 0; i < 4; i++)
			table->backends[i].whole.key =
				(struct hb_backend_key){ address_number(0), .port = i * 128 };
		fingerprint = test_table_build(table);
		for (size_t i = 0; i < 4; i++)
			assert_in_range(table->owned[i], 65537 / 5, 65537 / 3);
		for (int round = 0; round < 4; round++) {
			test_table_shuffle(table, &seed);
			assert_int_equal(test_table_build(table), fingerprint);
		}
		table->backends[0].port++;
		assert_int_not_equal(test_table_build(table), fingerprint);
		test_table_free(table);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_are_ordered_by_address_and_then_port),
		cmocka_unit_test(bad_keys_are_refused),
		cmocka_unit_test(backends_on_one_address_share_a_table_evenly_in_any_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
