// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>

#include "hosts.h"
#include "reconcile/probe_target.h"

#define DUAL SERVICES "  web:\n    vips: [192.0.2.10, '2001:db8:f::10']\n    ports: [80]\n"
#define ONE_BACKEND "    backends: [10.0.0.1]\n"

static struct probe_plan probes_of(struct applied_state *applied)
{
	planned(applied);
	return probe_plan_make(&applied->services, &applied->model->running, &applied->net);
}

/* Each probe as "BACKEND", or as "BACKEND>VIP(DUMMY from SOURCE)". It frees the host. */
static void assert_probes(struct applied_state *applied, size_t links, enum hb_family unchecked,
			  const char *expected)
{
	struct probe_plan plan = probes_of(applied);
	char text[512] = "";
	int length = 0;

	array_for_each(spec, &plan.specs) {
		const struct probe_target *target = &spec->target;

		length += snprintf(text + length, sizeof(text) - length, "%s%s", length ? " " : "",
				   backend_key_text(&target->backend).text);
		if (target->vip.family)
			length += snprintf(text + length, sizeof(text) - length, ">%s(%s from %s)",
					   addr_text(&target->vip).text,
					   addr_text(&target->dummy_dst).text,
					   addr_text(&target->source).text);
	}
	assert_string_equal(text, expected);
	assert_int_equal(plan.ifindexes.count, links);
	assert_int_equal(applied->services.items[0].unchecked_family, unchecked);
	probe_plan_free(&plan);
	shared_release(applied);
}

TEST(a_check_goes_to_the_vip_unless_it_is_direct_or_off)
{
	assert_probes(host_of(WEB ONE_BACKEND), 1, 0,
		      "10.0.0.1>192.0.2.10(10.0.0.1 from 10.0.0.100)");
	assert_probes(host_of(DUAL "    check: {via: direct}\n" TWO_BACKENDS), 0, 0,
		      "10.0.0.1 10.0.0.2");
	assert_probes(host_of(UNCHECKED_WEB TWO_BACKENDS), 0, 0, "");
}

TEST(a_vip_of_the_other_family_needs_some_route_out_in_that_family)
{
	struct applied_state *applied = host_of(DUAL ONE_BACKEND);
	struct nexthop dummy_dst = on_eth0(address("100::1"), true);

	dummy_dst.ifindex = ETH1;
	*array_push(&applied->net.dummy_dsts) = dummy_dst;
	assert_probes(applied, 2, 0,
		      "10.0.0.1>192.0.2.10(10.0.0.1 from 10.0.0.100) "
		      "10.0.0.1>2001:db8:f::10(100::1 from 2001:db8::100)");
	assert_probes(host_of(DUAL ONE_BACKEND), 1, 0,
		      "10.0.0.1>192.0.2.10(10.0.0.1 from 10.0.0.100) "
		      "10.0.0.1>2001:db8:f::10(2001:db8:f::10 from 2001:db8::100)");
	applied = host_of(DUAL ONE_BACKEND);
	nexthop_to(&applied->net.vips, "2001:db8:f::10")->error = ENETUNREACH;
	assert_probes(applied, 1, HB_IPV6, "10.0.0.1>192.0.2.10(10.0.0.1 from 10.0.0.100)");
	applied = host_of(WEB "    backends: ['2001:db8::1']\n");
	nexthop_to(&applied->net.vips, "192.0.2.10")->error = ENETUNREACH;
	assert_probes(applied, 0, HB_IPV4, "2001:db8::1");
}

TEST(a_local_backend_is_checked_on_the_vip_itself)
{
	struct applied_state *applied = host_of(DUAL ONE_BACKEND);

	nexthop_to(&applied->net.backends, "10.0.0.1")->local = true;
	assert_probes(applied, 0, 0, "192.0.2.10 2001:db8:f::10");
}

TEST(the_configured_source_is_used_only_if_this_host_has_it)
{
	struct applied_state *applied = host_of("source: 10.9.9.9\n" WEB ONE_BACKEND);

	array_push(&applied->net.addresses)->addr = address("10.9.9.9");
	assert_probes(applied, 1, 0, "10.0.0.1>192.0.2.10(10.0.0.1 from 10.9.9.9)");
	assert_probes(host_of("source: 10.9.9.9\n" WEB ONE_BACKEND), 1, 0,
		      "10.0.0.1>192.0.2.10(10.0.0.1 from 10.0.0.100)");
}

TEST(each_spec_carries_its_own_backends_key_health_and_path)
{
	struct model *model = model_of(WEB "    check: dns\n" TWO_BACKENDS);
	struct applied_state *applied;
	const struct probe_spec *specs;
	struct probe_plan plan;

	change_web(&model, edit_backends_add, "'10.0.0.3'");
	set_health(model, "UDS");
	applied = host_for(model);
	nexthop_to(&applied->net.backends, "10.0.0.2")->error = ENETUNREACH;
	plan = probes_of(applied);
	specs = plan.specs.items;
	assert_int_equal(plan.specs.count, 3);
	assert_int_equal(specs[0].health, HEALTH_UP);
	assert_int_equal(specs[0].awaited_ms, 0);
	assert_int_equal(specs[0].target.check.port, 80);
	assert_true(specs[0].target.stream);
	assert_int_equal(specs[0].target.mtu, 1500 - hb_tunnel_size(HB_FORWARD_GUE, false));
	assert_null(specs[0].target.path_error);
	assert_ptr_equal(specs[2].target.owner, applied_web(applied, "10.0.0.3"));
	assert_int_equal(specs[2].awaited_ms, now_ms);
	assert_string_equal(specs[1].target.path_error, "this host has no route to it");
	probe_plan_free(&plan);
	shared_release(applied);
	shared_release(model);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_check_goes_to_the_vip_unless_it_is_direct_or_off),
		cmocka_unit_test(a_vip_of_the_other_family_needs_some_route_out_in_that_family),
		cmocka_unit_test(a_local_backend_is_checked_on_the_vip_itself),
		cmocka_unit_test(the_configured_source_is_used_only_if_this_host_has_it),
		cmocka_unit_test(each_spec_carries_its_own_backends_key_health_and_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
