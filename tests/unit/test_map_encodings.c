// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What the shared maps encode by arithmetic. tests/lib/formats/ pins their structures. */
#include "globals.h"
#include "config/check.h"
#include "unit.h"

_Static_assert(HB_LAYOUT_VERSION == 3, "these are the values of layout 3");

TEST(a_flow_entry_has_its_fields_where_a_running_program_put_them)
{
	const uint64_t entry = 0xfedcba98aaaa91a3;

	assert_int_equal(hb_flow_pack(0x1fdb9753, 0x5555, 0x1234, HB_FLOW_ESTABLISHED), entry);
	assert_int_equal(hb_hash_fingerprint(0x12345678fedcba9f), 0x1fdb9753);
	assert_int_equal(hb_flow_fingerprint(entry), 0x1fdb9753);
	assert_int_equal(hb_flow_backend(entry), 0x5555);
	assert_int_equal(hb_flow_age(entry, 0x1234 + 7), 7);
	assert_int_equal(hb_flow_state(entry), HB_FLOW_ESTABLISHED);
}

TEST(indexes_lead_where_a_running_program_looks)
{
	assert_int_equal(hb_flow_position(5, 3), 11);
	assert_int_equal(hb_flow_position(5, 9), 1);
	assert_int_equal(hb_mark_byte(65536 + 1002), 250);
	assert_int_equal(hb_mark_shift(1002), 4);
	assert_int_equal(hb_filter_bits(1), 1ULL << 39 | 1ULL << 35 | 1ULL << 29);
	assert_int_equal(hb_cache_hash((__be32[]){ 1, 0, 0, 0 }, true), 0x9e3779b1 >> 18);
	assert_int_equal(hb_cached_port_index(7, hb_cached_port_key(0x5000ffff, 17, false)), 4183);
	assert_int_equal(offsetof(struct hb_hop_table, lists),
			 offsetof(struct hb_table, slots) +
				 2 * hb_hop_list_index(HB_TABLE_SLOTS, 0));
	assert_int_equal(hb_path_index(7, HB_BACKEND_PATH | HB_BACKEND_KEEPS_TCP), 15);
	assert_int_equal(hb_hop_list_index(65537, 2), 65560);
}

TEST(health_has_the_numbers_that_the_last_daemon_stored)
{
	assert_int_equal(HEALTH_STARTING, 0);
	assert_int_equal(HEALTH_UP, 1);
	assert_int_equal(HEALTH_DOWN, 2);
	assert_int_equal(HEALTH_DRAINING, 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flow_entry_has_its_fields_where_a_running_program_put_them),
		cmocka_unit_test(indexes_lead_where_a_running_program_looks),
		cmocka_unit_test(health_has_the_numbers_that_the_last_daemon_stored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
