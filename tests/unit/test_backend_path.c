// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>

#include "hosts.h"

#define ONE_BACKEND "    backends: [10.0.0.1]\n"
#define L2 "    forward: l2\n"

static struct nexthop *route_of(struct applied_state *applied)
{
	return nexthop_to(&applied->net.backends, "10.0.0.1");
}

/* Both free the host. */
static struct plan_path path_of(struct applied_state *applied)
{
	const struct applied_backend *backend = applied_web(planned(applied), "10.0.0.1");
	struct plan_path path = backend->planned->path;

	assert_null(applied_backend_drop_reason(backend));
	shared_release(applied);
	return path;
}

static void assert_no_path(struct applied_state *applied, const char *cause)
{
	const char *reason = applied_backend_drop_reason(applied_web(planned(applied), "10.0.0.1"));

	assert_contains(reason ?: "", cause);
	shared_release(applied);
}

TEST(a_path_leaves_by_the_device_below_a_vlan)
{
	struct applied_state *applied = host_of("source: 10.9.9.9\n" WEB ONE_BACKEND);
	struct link *vlan = link_add(&applied->net, 9, "eth1.7");
	struct plan_path path;

	vlan->kind = LINK_VLAN;
	vlan->parent = ETH1;
	vlan->tag = 7;
	route_of(applied)->ifindex = 9;
	path = path_of(applied);
	assert_int_equal(path.forward, HB_FORWARD_GUE);
	assert_int_equal(path.device, 9);
	assert_int_equal(path.ifindex, ETH1);
	assert_int_equal(path.tags, 7);
	assert_memory_equal(path.own_mac, "\2\0\0\0\0\11", ETH_ALEN);
	assert_memory_equal(path.next_mac, "\2\0\0\0\1\1", ETH_ALEN);
	assert_string_equal(addr_text(&path.source).text, "10.9.9.9");
}

static uint32_t mtu_under_two_tags(uint32_t device_mtu)
{
	struct applied_state *applied = host_of(WEB ONE_BACKEND);

	applied->net.links.items[1].mtu = device_mtu;
	for (uint32_t ifindex = 8; ifindex <= 9; ifindex++) {
		struct link *vlan = link_add(&applied->net, ifindex, "vlan");

		vlan->kind = LINK_VLAN;
		vlan->parent = ifindex == 8 ? ETH1 : 8;
		vlan->tag = 7;
	}
	route_of(applied)->ifindex = 9;
	return path_of(applied).mtu;
}

TEST(a_second_tag_must_fit_the_devices_mtu)
{
	assert_int_equal(mtu_under_two_tags(1500), 1496);
	assert_int_equal(mtu_under_two_tags(1504), 1500);
}

TEST(a_missing_path_has_its_cause)
{
	struct applied_state *applied = host_of(WEB ONE_BACKEND);

	route_of(applied)->error = ENETUNREACH;
	assert_no_path(applied, "no route to it");
	applied = host_of(WEB ONE_BACKEND);
	applied->net.links.items[0].ethernet = false;
	assert_no_path(applied, "not Ethernet");
	applied = host_of(WEB ONE_BACKEND);
	*array_push(&applied->net.dead_ends) = ETH0;
	assert_no_path(applied, "without native XDP");
	applied = host_of(WEB ONE_BACKEND);
	route_of(applied)->source.family = 0;
	assert_no_path(applied, "no address of its family");
	applied = host_of(WEB ONE_BACKEND);
	route_of(applied)->resolved = false;
	assert_no_path(applied, "does not answer ARP");
	applied = host_of(WEB ONE_BACKEND);
	route_of(applied)->mtu = 20;
	assert_no_path(applied, "MTU is too small");
	applied = host_of(WEB L2 ONE_BACKEND);
	route_of(applied)->routed = true;
	assert_no_path(applied, "l2 needs it on-link");
	applied = host_of(WEB ONE_BACKEND);
	route_of(applied)->local = true;
	assert_no_path(applied, "lacks a VIP");
	applied = host_of(WEB "    second_chance: true\n" ONE_BACKEND);
	route_of(applied)->local = true;
	assert_no_path(applied, "without hops");
}

TEST(the_lowest_mtu_counts)
{
	static const struct {
		const char *file;
		uint32_t route;
		bool route_learnt;
		uint32_t icmp;
		uint32_t mtu;
		bool learnt;
	} cases[] = {
		{ WEB ONE_BACKEND, 9000, false, 1600, 1500, false },
		{ WEB ONE_BACKEND, 1400, false, 1450, 1400, false },
		{ WEB ONE_BACKEND, 1400, false, 1300, 1300, true },
		{ WEB ONE_BACKEND, 100, true, 1600, PMTU_FLOOR, true },
		/* An error about a tunnel says nothing about packets that go without one. */
		{ WEB L2 ONE_BACKEND, 0, false, 1300, 1500, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct applied_state *applied = host_of(cases[i].file);
		struct plan_path path;

		route_of(applied)->mtu = cases[i].route;
		route_of(applied)->mtu_learnt = cases[i].route_learnt;
		pmtus_note(&applied->net.pmtus,
			   (struct pmtu){ address("10.0.0.1"), .mtu = cases[i].icmp });
		path = path_of(applied);
		assert_int_equal(path.mtu, cases[i].mtu);
		assert_int_equal(!!(path.flags & HB_PATH_LEARNT_MTU), cases[i].learnt);
	}
}

TEST(beside_a_local_backend_l2_backends_may_be_balancers)
{
	struct applied_state *applied = host_of(WEB L2 TWO_BACKENDS);

	assert_false(path_of(host_of(WEB L2 TWO_BACKENDS)).flags & HB_PATH_PEERS);
	nexthop_to(&applied->net.backends, "10.0.0.2")->local = true;
	nexthop_to(&applied->net.vips, "192.0.2.10")->local = true;
	assert_true(path_of(applied).flags & HB_PATH_PEERS);
}

TEST(a_multipath_route_is_shared_by_weight_among_next_hops_that_answer)
{
	struct applied_state *applied = host_of(WEB TWO_BACKENDS);
	const struct hb_ecmp_group *group;
	size_t by_eth1 = 0;

	applied->net.links.items[1].mtu = 1400;
	array_for_each(route, &applied->net.backends) {
		for (uint16_t i = 0; i < 3; i++) {
			struct nexthop *branch = array_push(&applied->net.multipath);

			*branch = on_eth0(route->destination, true);
			branch->ifindex = i == 2 ? ETH1 : ETH0;
			branch->resolved = i != 1;
			branch->weight = 1 + i;
		}
	}
	planned(applied);
	assert_int_equal(applied->plan.ecmp_groups.count, 1);
	assert_int_equal(applied_web(applied, "10.0.0.2")->planned->path.ecmp_group, 1);
	assert_int_equal(applied_web(applied, "10.0.0.2")->planned->path.mtu, 1400);
	group = applied->plan.ecmp_groups.items;
	for (size_t i = 0; i < ARRAY_SIZE(group->choices); i++)
		by_eth1 += group->nexthops[group->choices[i]].ifindex == ETH1;
	assert_int_equal(by_eth1, ARRAY_SIZE(group->choices) * 3 / 4);
	shared_release(applied);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_leaves_by_the_device_below_a_vlan),
		cmocka_unit_test(a_second_tag_must_fit_the_devices_mtu),
		cmocka_unit_test(a_missing_path_has_its_cause),
		cmocka_unit_test(the_lowest_mtu_counts),
		cmocka_unit_test(beside_a_local_backend_l2_backends_may_be_balancers),
		cmocka_unit_test(a_multipath_route_is_shared_by_weight_among_next_hops_that_answer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
