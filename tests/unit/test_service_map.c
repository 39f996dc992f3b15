// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <sys/param.h>
#include <unistd.h>

#include "config/validate.h"
#include "dataplane/service_map_build.h"
#include "unit.h"

static uint32_t service_of(const struct hb_service_map *map, uint32_t slots,
			   const struct hb_addr *address, uint8_t protocol, uint16_t port)
{
	struct hb_vip_match match;

	if (!hb_vip_find(&match, map, hb_service_map_mask(slots), address->word,
			 address->family == HB_IPV6))
		return UINT32_MAX;
	return hb_service_find(&match, protocol, htons(port));
}

/* Numbered in a row, as operators do, with the counter in any one of the four words. */
static struct hb_addr vip_number(uint32_t number, int word)
{
	struct hb_addr vip = word < 0 ? address("192.0.0.0") : address("2001:db8::");

	vip.word[word < 0 ? 0 : word] ^= htonl(number);
	return vip;
}

static void check_shape(uint32_t vips, uint32_t ports, int word)
{
	struct hb_service_map *service_map;
	struct plan plan = { 0 };
	uint32_t slots;

	for (uint32_t i = 0; i < 100; i++)
		array_push(&plan.services)->id = i + 1;
	for (uint32_t vip = 0; vip < vips; vip++) {
		array_push(&plan.vips)->address = vip_number(vip, word);
		for (uint32_t port = 0; port < ports; port++)
			*array_push(&plan.ports) = (struct plan_port){ vip, (vip + port) % 100,
								       port, port, IPPROTO_TCP };
	}
	slots = service_map_slots_needed(&plan);
	service_map = service_map_build(&plan, slots);
	array_for_each(port, &plan.ports) {
		const struct hb_addr *vip = &plan.vips.items[port->vip].address;
		struct hb_addr other = vip_number(vips + port->vip, word);

		assert_int_equal(service_of(service_map, slots, vip, IPPROTO_TCP, port->first),
				 port->service + 1);
		assert_int_equal(service_of(service_map, slots, vip, IPPROTO_UDP, port->first), 0);
		assert_int_equal(service_of(service_map, slots, &other, IPPROTO_TCP, port->first),
				 UINT32_MAX);
		/* Port 0 stands for `any`, which has what nobody lists. */
		if (ports < 65536)
			assert_int_equal(service_of(service_map, slots, vip, IPPROTO_TCP, 65535),
					 port->vip % 100 + 1);
	}
	free(service_map);
	free(plan.services.items);
	free(plan.vips.items);
	free(plan.ports.items);
}

TEST(every_shape_up_to_the_limit_is_found_again)
{
	for (int word = -1; word < 4; word++)
		for (uint32_t vips = 1; vips <= 65536; vips *= 16)
			check_shape(vips, 65536 / vips, word);
	check_shape(256, 1, -1);
	check_shape(1, 2, 3);
}

#define RANGED_VIPS 3

static const uint8_t protocols[] = { IPPROTO_TCP, IPPROTO_UDP };

/* Covers the ports with ranges of up to `longest`, and gaps. Notes each port's service. */
static void add_ranges(struct plan *plan, struct plan_port port, uint32_t longest, uint64_t *seed,
		       uint8_t *expected)
{
	for (uint32_t first = 1; first <= UINT16_MAX; first = port.last + 1) {
		uint64_t random = hb_hash_finish(++*seed);
		uint32_t length = longest <= 9 ? longest : 1 + (random >> 32) % longest;

		port.first = first;
		port.last = MIN(first + length - 1, UINT16_MAX);
		port.service = random % 100;
		if (longest > 9 && random >> 16 & 1)
			continue;
		*array_push(&plan->ports) = port;
		memset(expected + first, port.service + 1, port.last - first + 1);
	}
}

static void check_ranges(uint32_t longest)
{
	uint8_t(*expected)[2][UINT16_MAX + 1] = mem_alloc(RANGED_VIPS, sizeof(*expected));
	struct hb_service_map *map;
	struct plan plan = { 0 };
	uint64_t seed = longest;
	uint32_t slots;

	for (uint32_t i = 0; i < 100; i++)
		array_push(&plan.services)->id = i + 1;
	for (uint32_t vip = 0; vip < RANGED_VIPS; vip++) {
		array_push(&plan.vips)->address = vip_number(vip, vip % 2 ? 3 : -1);
		for (int udp = 0; udp < 2; udp++)
			add_ranges(&plan, (struct plan_port){ vip, .protocol = protocols[udp] },
				   longest, &seed, expected[vip][udp]);
	}
	slots = service_map_slots_needed(&plan);
	map = service_map_build(&plan, slots);
	for (uint32_t vip = 0; vip < RANGED_VIPS; vip++)
		for (int udp = 0; udp < 2; udp++)
			for (uint32_t port = 0; port <= UINT16_MAX; port++)
				assert_int_equal(service_of(map, slots,
							    &plan.vips.items[vip].address,
							    protocols[udp], port),
						 expected[vip][udp][port]);
	if (longest > 1000)
		assert_int_equal(slots, HB_SERVICE_MAP_MIN_SLOTS);
	free(map);
	free(expected);
	free(plan.services.items);
	free(plan.vips.items);
	free(plan.ports.items);
}

TEST(every_port_of_a_range_has_its_service_and_a_long_range_takes_one_slot)
{
	/* The first gives a VIP as many ranges as it can have. */
	static const uint32_t longest[] = { 9, 20, 300, 30000 };

	for (size_t i = 0; i < ARRAY_SIZE(longest); i++)
		check_ranges(longest[i]);
}

/* Adds VIPs that each have so many ranges of that length, one after another, in both protocols. */
static void add_short_ranges(struct plan *plan, uint32_t vips, uint32_t ranges, uint32_t length)
{
	while (vips--) {
		uint32_t vip = plan->vips.count;

		array_push(&plan->vips)->address = vip_number(vip, -1);
		for (uint32_t i = 0; i < ranges; i++)
			*array_push(&plan->ports) =
				(struct plan_port){ vip, (vip + i) % 100, 1 + i / 2 * length,
						    (i / 2 + 1) * length, protocols[i % 2] };
	}
}

/* Every backend that there can be is a peer, and so has a key among the ports. */
static void add_peers(struct plan *plan)
{
	for (uint32_t i = 0; i < 100; i++)
		array_push(&plan->services)->id = i + 1;
	for (uint32_t i = 0; i < BACKENDS_MAX; i++) {
		struct plan_backend *backend = array_push(&plan->services.items[i % 100].backends);

		backend->id = i + 1;
		backend->path.forward = i < 100 ? HB_FORWARD_LOCAL : HB_FORWARD_L2;
		backend->path.flags = HB_PATH_PEERS;
		backend->path.resolved = true;
		memcpy(backend->path.next_mac, &i, sizeof(i));
	}
}

TEST(the_most_short_ranges_that_validation_accepts_are_found_again)
{
	/* Two groups of VIPs, each as the arguments of add_short_ranges(). */
	static const uint32_t shapes[][2][3] = {
		{ { COMBINATIONS_MAX, 1, 8 } },
		{ { 256, 256, 2 } },
		{ { 4, VIP_RANGES_MAX - 2, 8 } },
		{ { 4, VIP_RANGES_MAX, 7 } },
		{ { 1, COMBINATIONS_MAX / 2, 2 } },
		{ { 1, VIP_RANGES_MAX + 1, 3 }, { 1, VIP_RANGES_MAX - 3, 8 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		struct hb_service_map *map;
		struct plan plan = { 0 };
		uint32_t slots;

		add_peers(&plan);
		for (int group = 0; group < 2; group++)
			add_short_ranges(&plan, shapes[i][group][0], shapes[i][group][1],
					 shapes[i][group][2]);
		slots = service_map_slots_needed(&plan);
		/* A map that is too full would be tried for ever. */
		alarm(600);
		map = service_map_build(&plan, slots);
		alarm(0);
		array_for_each(port, &plan.ports)
			for (uint32_t number = port->first; number <= port->last; number++)
				assert_int_equal(service_of(map, slots,
							    &plan.vips.items[port->vip].address,
							    port->protocol, number),
						 port->service + 1);
		free(map);
		array_for_each(service, &plan.services)
			free(service->backends.items);
		free(plan.services.items);
		free(plan.vips.items);
		free(plan.ports.items);
	}
}

TEST(the_families_are_apart)
{
	struct plan_vip vip = { .address = address("192.0.2.10") };
	struct plan plan = { .vips = { &vip, 1 } };
	struct hb_service_map *service_map = service_map_build(&plan, HB_SERVICE_MAP_MIN_SLOTS);
	struct hb_addr same_bytes = address("c000:20a::");
	struct hb_addr zero = address("0.0.0.0");

	assert_int_equal(
		service_of(service_map, HB_SERVICE_MAP_MIN_SLOTS, &vip.address, IPPROTO_TCP, 80),
		0);
	assert_int_equal(
		service_of(service_map, HB_SERVICE_MAP_MIN_SLOTS, &same_bytes, IPPROTO_TCP, 80),
		UINT32_MAX);
	assert_int_equal(service_of(service_map, HB_SERVICE_MAP_MIN_SLOTS, &zero, IPPROTO_TCP, 80),
			 UINT32_MAX);
	free(service_map);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_shape_up_to_the_limit_is_found_again),
		cmocka_unit_test(
			every_port_of_a_range_has_its_service_and_a_long_range_takes_one_slot),
		cmocka_unit_test(the_most_short_ranges_that_validation_accepts_are_found_again),
		cmocka_unit_test(the_families_are_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
