// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Who gets whose ports, against a count made port by port. */
#include "util/succession.h"

#include "unit.h"

#define VIPS 2
#define OWNERS 4
#define LISTED_PORTS 24

/* Of each listed port; that of port 0 has all the others. */
struct division {
	uint32_t owners[VIPS][LISTED_PORTS];
	struct port_owners list;
};

static struct division division_random(uint64_t *seed)
{
	struct division division = { 0 };

	for (uint32_t vip = 0; vip < VIPS; vip++) {
		for (uint32_t first = 0, last; first < LISTED_PORTS; first = last + 1) {
			uint32_t owner =
				random_below(seed, 2) ? random_below(seed, OWNERS) : NO_OWNER;

			last = first ? first + random_below(seed, LISTED_PORTS - first) / 3 : 0;
			for (uint32_t port = first; port <= last; port++)
				division.owners[vip][port] = owner;
			if (owner != NO_OWNER)
				*array_push(&division.list) =
					(struct owned_ports){ address_number(VIPS - vip), 6, first,
							      last, owner };
		}
	}
	return division;
}

static uint32_t owner_of(const struct division *division, uint32_t vip, uint32_t port)
{
	const uint32_t *owners = division->owners[vip];

	return owners[port] == NO_OWNER ? owners[0] : owners[port];
}

static uint64_t ports_passed(const struct division *before, const struct division *after,
			     uint32_t from, uint32_t to)
{
	uint64_t count = 0;

	for (uint32_t vip = 0; vip < VIPS; vip++)
		for (uint32_t port = 0; port < LISTED_PORTS; port++)
			if (owner_of(before, vip, port) == from && owner_of(after, vip, port) == to)
				count += port ? 1 : UINT16_MAX + 1 - LISTED_PORTS;
	return count;
}

TEST(successions_are_those_of_each_single_port)
{
	uint64_t seed = 1;

	for (int round = 0; round < 500; round++) {
		struct division before = division_random(&seed);
		struct division after = division_random(&seed);
		struct successions found = successions_find(&before.list, &after.list);
		size_t at = 0;

		for (uint32_t pair = 0; pair < OWNERS * (OWNERS + 1); pair++) {
			uint32_t from = pair / (OWNERS + 1);
			uint32_t to = pair % (OWNERS + 1) < OWNERS ? pair % (OWNERS + 1) : NO_OWNER;
			uint64_t ports = ports_passed(&before, &after, from, to);

			if (!ports)
				continue;
			assert_true(at < found.count);
			assert_int_equal(found.items[at].from, from);
			assert_int_equal(found.items[at].to, to);
			assert_int_equal(found.items[at++].ports, ports);
		}
		assert_int_equal(at, found.count);
		free(found.items);
		free(before.list.items);
		free(after.list.items);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(successions_are_those_of_each_single_port),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
