// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "hosts.h"
#include "reconcile/table_build.h"

TEST(a_plan_has_each_vip_protocol_and_range_once)
{
	struct applied_state *applied = planned(host_of(
		SERVICES
		"  web: {vips: [192.0.2.11, 192.0.2.10], ports: [80-81], tracking: tcp}\n"
		"  dns: {vips: 192.0.2.10, ports: 53, protocols: [tcp, udp], hash: source}\n"));
	const struct plan *plan = &applied->plan;
	char text[512] = "";
	int length = 0;

	array_for_each(port, &plan->ports)
		length += snprintf(text + length, sizeof(text) - length, "%s %s %u-%u/%u; ",
				   plan->services.items[port->service].name,
				   addr_text(&plan->vips.items[port->vip].address).text,
				   port->first, port->last, port->protocol);
	assert_string_equal(text, "dns 192.0.2.10 53-53/6; dns 192.0.2.10 53-53/17; web 192.0.2.11 "
				  "80-81/6; web 192.0.2.10 80-81/6; ");
	assert_int_equal(plan->vips.count, 2);
	assert_int_equal(plan->services.items[0].head.flags,
			 HB_SERVICE_TRACK_TCP | HB_SERVICE_TRACK_UDP | HB_SERVICE_HASH_SOURCE);
	assert_int_equal(plan->services.items[1].head.flags, HB_SERVICE_TRACK_TCP);
	shared_release(applied);
}

TEST(each_backend_has_its_own_weight_rank_and_flows)
{
	struct model *model = model_of(WEB "    second_chance: true\n    backends: [10.0.0.1]\n");
	const struct plan_backend *down;
	const struct plan_backend *up;
	struct applied_state *applied;

	change_web(&model, edit_backends_add, "{'address': '10.0.0.2', 'weight': 5}");
	set_health(model, "DU");
	applied = planned(host_for(model));
	down = applied_web(applied, "10.0.0.1")->planned;
	up = applied_web(applied, "10.0.0.2")->planned;
	assert_int_equal(down->weight, 0);
	assert_int_equal(down->rank_weight, 1000);
	assert_int_equal(down->standing, STANDING_DOUBTFUL);
	assert_int_equal(down->health, HEALTH_DOWN);
	assert_int_equal(down->keeps, HB_BACKEND_KEEPS_TCP);
	assert_int_equal(up->weight, 50);
	assert_int_equal(up->keeps,
			 HB_BACKEND_KEEPS_TCP | HB_BACKEND_KEEPS_UDP | HB_BACKEND_KEEPS_SYN);
	assert_true(up->path.flags & HB_PATH_HOPS);
	assert_true(applied->plan.services.items[0].head.flags & HB_SERVICE_HOPS);
	shared_release(applied);
	shared_release(model);
}

TEST(a_newcomer_whose_next_hop_is_silent_takes_over_nothing)
{
	struct model *model = model_of(UNCHECKED_WEB "    backends: [10.0.0.1]\n");
	struct applied_state *applied;

	change_web(&model, edit_backends_replace, "'10.0.0.2'");
	applied = host_for(model);
	nexthop_to(&applied->net.backends, "10.0.0.2")->resolved = false;
	planned(applied);
	assert_int_equal(applied_web(applied, "10.0.0.1")->planned->weight, 1000);
	assert_int_equal(applied_web(applied, "10.0.0.2")->planned->weight, 0);
	shared_release(applied);
	shared_release(model);
}

static bool answers_arp(const struct model *model, bool another_host_does)
{
	struct applied_state *applied = host_for(model);
	bool answers;

	nexthop_to(&applied->net.vips, "192.0.2.10")->routed = false;
	vip_survey(&applied->net, model, &planned(applied)->plan, &applied->interfaces, false);
	assert_int_equal(applied->net.vip_links.count, 1);
	applied->net.vip_links.items[0].verdict.answers = !another_host_does;
	planner_add_answers(&applied->plan, &applied->net);
	answers = applied->plan.vips.items[0].link;
	shared_release(applied);
	return answers;
}

TEST(arp_is_not_answered_in_a_conflict_or_for_what_is_withdrawn)
{
	struct model *model = model_of(WEB "    on_shortage: withdraw\n" TWO_BACKENDS);

	set_health(model, "DD");
	assert_false(answers_arp(model, false));
	set_health(model, "UD");
	assert_true(answers_arp(model, false));
	assert_false(answers_arp(model, true));
	change(&model, edit_withdraw, "{}");
	assert_false(answers_arp(model, false));
	shared_release(model);
}

/* The percentage of web's slots that the change would move, or -1 if its table stays. */
static int moved_by(struct model **model, edit_function function, const char *request)
{
	struct applied_state *before = planned(host_for(*model));
	struct applied_state *after;
	double moved;

	change(model, function, request);
	after = planned(host_for(*model));
	moved = table_build_compare(
		&before->model->running, array_search(&before->plan.services, "web", text_order),
		&after->model->running, array_search(&after->plan.services, "web", text_order));
	shared_release(before);
	shared_release(after);
	return moved < 0 ? -1 : (int)(100 * moved);
}

TEST(comparing_tables_gives_the_share_of_flows_that_move)
{
	struct model *model = model_of(
		UNCHECKED_WEB "    algorithm: rendezvous\n    forward: nat\n" TWO_BACKENDS);

	assert_int_equal(
		moved_by(&model, edit_service_set, "{'service': 'web', 'settings': {'ports': 81}}"),
		-1);
	assert_int_equal(
		moved_by(&model, edit_service_add,
			 "{'service': 'new', 'settings': {'vips': '192.0.2.9', 'ports': 1}}"),
		-1);
	/* Under another size flows are hashed afresh, and half of them land where they were. */
	assert_in_range(moved_by(&model, edit_service_set,
				 "{'service': 'web', 'settings': {'table_size': 10007}}"),
			47, 52);
	assert_in_range(moved_by(&model, edit_backends_add,
				 "{'service': 'web', 'backends': ['10.0.0.1:80']}"),
			31, 35);
	assert_in_range(moved_by(&model, edit_backends_drain,
				 "{'service': 'web', 'backends': ['10.0.0.1:80']}"),
			31, 35);
	assert_int_equal(moved_by(&model, edit_backends_replace,
				  "{'service': 'web', 'backends': ['10.0.0.1:81']}"),
			 100);
	shared_release(model);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_plan_has_each_vip_protocol_and_range_once),
		cmocka_unit_test(each_backend_has_its_own_weight_rank_and_flows),
		cmocka_unit_test(a_newcomer_whose_next_hop_is_silent_takes_over_nothing),
		cmocka_unit_test(arp_is_not_answered_in_a_conflict_or_for_what_is_withdrawn),
		cmocka_unit_test(comparing_tables_gives_the_share_of_flows_that_move),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
