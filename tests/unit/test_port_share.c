// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/nat/port_notes.h"
#include "dataplane/nat/port_share.h"
#include "unit.h"

static void assert_set(const struct port_set *set, const char *expected)
{
	char *text = port_set_text(set);

	assert_string_equal(text, expected);
	free(text);
}

TEST(a_block_is_reserved_only_if_nat_has_too_few_and_the_host_can_spare_it)
{
	static const struct {
		struct port_range range;
		const char *before;
		const char *after;
		struct port_range host;
		uint32_t nat;
	} cases[] = {
		{ { 32768, 60999 }, "", "", { 32768, 60999 }, 36280 },
		{ { 1024, 65535 }, "", "1024-32767", { 32768, 65535 }, 31744 },
		{ { 1024, 65000 }, "", "1024-32232", { 32233, 65000 }, 31744 },
		{ { 10000, 65535 }, "80,9000", "80,9000,10000-32767", { 32768, 65535 }, 31744 },
		{ { 500, 65535 }, "", "500-32767", { 32768, 65535 }, 31744 },
		{ { 500, 600 }, "", "", { 500, 600 }, 64512 },
		{ { 17408, 65535 }, "", "", { 17408, 65535 }, 16384 },
		{ { 17407, 65535 }, "", "17407-32767", { 32768, 65535 }, 31744 },
		/* Reserved runs count at both ends, and where the block comes to meet them. */
		{ { 1024, 65535 }, "1024-9999,55536-65535", NULL, { 10000, 55535 }, 18976 },
		{ { 1024, 65535 }, "8080,32768-33000", "1024-33000", { 33001, 65535 }, 31977 },
		{ { 1024, 65535 }, "40000-50000", "33792-65535", { 1024, 33791 }, 31744 },
		/* The host keeps 28,232. */
		{ { 1024, 65535 },
		  "10000-14999,50000-54999",
		  "1024-32303,50000-54999",
		  { 32304, 65535 },
		  31280 },
		{ { 1024, 65530 }, "10000-50000", NULL, { 1024, 65530 }, 5 },
		{ { 1024, 65535 }, "0-65535", NULL, { 65535, 65535 }, 64511 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct port_set before = port_set_parse(cases[i].before);
		struct port_set after = port_share_reserve(cases[i].range, &before);
		struct port_set again = port_share_reserve(cases[i].range, &after);
		struct port_range host = port_share_host(cases[i].range, &after);

		assert_set(&after, cases[i].after ?: cases[i].before);
		assert_memory_equal(&again, &after, sizeof(after));
		assert_int_equal(host.first, cases[i].host.first);
		assert_int_equal(host.last, cases[i].host.last);
		assert_int_equal(port_share_count_nat(host), cases[i].nat);
	}
}

static void assert_others(const char *own, const char *reserved, const char *expected)
{
	struct program program = { .globals = mem_alloc(1, sizeof(*program.globals)) };
	struct port_set set = port_set_parse(own);

	port_notes_write(&program, &set);
	set = port_set_parse(reserved);
	set = port_notes_subtract(&program, &set);
	assert_set(&set, expected);
	free(program.globals);
}

TEST(only_ports_that_are_surely_the_daemons_are_taken_back)
{
	assert_others("2000-2999,3001-4000", "80,2000-4001", "80,3000,4001");
	assert_others("2000-2999,3001-4000", "2000-3500", "2000-3500");
	assert_others("1-2,4,6-7,9-10,12-13,15-16,18-19,21-22,24-99", "1-99",
		      "3,5,8,11,14,17,20,23");
}

TEST(balancers_that_share_a_source_never_have_a_port_in_common)
{
	const uint32_t all = UINT16_MAX + 1 - HB_NAT_PORT_MIN;
	uint64_t seed = 17;

	for (uint32_t balancers = 2; balancers <= 33; balancers++) {
		struct port_set taken = { 0 };

		for (uint32_t rank = 0; rank < balancers; rank++) {
			const struct hb_nat_source whole = {
				.first_port = HB_NAT_PORT_MIN + random_below(&seed, all),
				.port_count =
					random_below(&seed, 4) ? random_below(&seed, all + 1) : rank
			};
			struct hb_nat_source part = whole;

			port_share_divide(&part, rank, balancers);
			assert_true(part.port_count + 1U > whole.port_count * 3 / (4 * balancers));
			/* As the program draws them. */
			for (uint32_t i = 0; i < part.port_count; i++) {
				const uint16_t port =
					HB_NAT_PORT_MIN + (part.first_port - HB_NAT_PORT_MIN +
							   i * (part.ports_skipped + 1)) %
								  all;

				assert_true((port + all - whole.first_port) % all <
					    whole.port_count);
				assert_false(port_set_has(&taken, port));
				port_set_add(&taken, (struct port_range){ port, port });
			}
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(balancers_that_share_a_source_never_have_a_port_in_common),
		cmocka_unit_test(
			a_block_is_reserved_only_if_nat_has_too_few_and_the_host_can_spare_it),
		cmocka_unit_test(only_ports_that_are_surely_the_daemons_are_taken_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
