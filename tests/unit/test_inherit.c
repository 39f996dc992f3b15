// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What a service takes along when the file renames, splits or merges it. */
#include "models.h"

#define SERVICE(name, ports, backends) \
	"  " name ": {vips: 192.0.2.10, ports: [" ports "], backends: [" backends "]}\n"
#define BOTH "10.0.0.1, 10.0.0.2"
#define SPARE(address) "{address: " address ", backup: true}"

/* Its first backend is drained, and its second is down. */
static struct model *troubled_web(const char *yaml)
{
	struct model *model = model_of(yaml);

	set_health(model, "UD");
	change_web(&model, edit_backends_drain, "'10.0.0.1'");
	return model;
}

static void must_reload(struct model **model, const char *yaml, size_t warnings)
{
	struct edit_result result = reload(model, yaml);

	assert_string_equal(result.status ? result.err.text : "", "");
	assert_int_equal(result.warnings, warnings);
}

TEST(health_and_drains_follow_the_port_and_not_the_name)
{
	struct model *model = troubled_web(SERVICES SERVICE("web", "80", BOTH));

	must_reload(&model, SERVICES SERVICE("www", "80", BOTH) SERVICE("web", "81", BOTH), 0);
	assert_pool(model, "www", "10.0.0.1 draining, 10.0.0.2 down");
	assert_pool(model, "web", "10.0.0.1 starting, 10.0.0.2 starting");
	must_reload(&model, SERVICES SERVICE("www", "81", BOTH) SERVICE("web", "80", BOTH), 0);
	assert_pool(model, "web", "10.0.0.1 draining, 10.0.0.2 down");
	assert_pool(model, "www", "10.0.0.1 starting, 10.0.0.2 starting");
	shared_release(model);
}

TEST(a_service_that_moves_to_other_ports_goes_by_its_name)
{
	struct model *model = troubled_web(SERVICES SERVICE("web", "80", BOTH));

	must_reload(&model, SERVICES SERVICE("web", "81", BOTH), 0);
	assert_pool(model, "web", "10.0.0.1 draining, 10.0.0.2 down");
	shared_release(model);
}

TEST(each_part_of_a_split_lets_go_of_the_backends_that_it_does_not_list)
{
	struct model *model = troubled_web(SERVICES SERVICE("web", "any", BOTH));

	must_reload(&model, SERVICES SERVICE("web", "any", BOTH) SERVICE("tls", "443", "10.0.0.1"),
		    1);
	assert_pool(model, "web", "10.0.0.1 draining, 10.0.0.2 down");
	assert_pool(model, "tls", "10.0.0.1 draining, 10.0.0.2 removing");
	shared_release(model);
}

TEST(a_merge_keeps_the_drains_and_backends_of_all_parts)
{
	struct model *model = troubled_web(SERVICES SERVICE("web", "80", BOTH)
						   SERVICE("tls", "443", "10.0.0.1, 10.0.0.3"));

	must_reload(&model, SERVICES SERVICE("tls", "80, 443", "10.0.0.1, 10.0.0.3"), 0);
	assert_pool(model, "tls", "10.0.0.1 draining, 10.0.0.2 removing, 10.0.0.3 starting");
	shared_release(model);
}

TEST(a_service_that_a_command_removes_leaves_nothing_to_another)
{
	struct model *model = troubled_web(SERVICES SERVICE("web", "80", BOTH)
						   SERVICE("rest", "any", "10.0.0.1"));

	change(&model, edit_service_remove, "{'service': 'web'}");
	assert_pool(model, "rest", "10.0.0.1 starting");
	shared_release(model);
}

TEST(what_commands_changed_follows_a_rename_and_a_split)
{
	struct model *model = model_of(SERVICES SERVICE("web", "80-82", BOTH));

	change_web(&model, edit_backends_add, "{'address': '10.0.0.3', 'weight': 7}");
	change_web(&model, edit_backends_remove, "'10.0.0.2'");
	must_reload(&model, SERVICES SERVICE("www", "80-82", BOTH), 0);
	must_reload(&model,
		    SERVICES SERVICE("a", "80", BOTH) SERVICE("b", "81", BOTH)
			    SERVICE("apart", "82", "10.0.0.9"),
		    0);
	assert_pool(model, "a", "10.0.0.1 starting, 10.0.0.2 removing, 10.0.0.3 starting");
	assert_int_equal(backend_in(model, "b", "10.0.0.3")->config.weight, 7);
	assert_int_equal(config_find(&model->running, "apart")->backends.count, 1);
	shared_release(model);
}

TEST(a_rename_does_not_get_past_the_guard_against_emptying)
{
	struct model *model = model_of(SERVICES SERVICE("web", "80", BOTH));
	struct edit_result result = reload(&model, SERVICES SERVICE("www", "80", ""));

	assert_contains(result.err.text, "\"www\" would be left with no backends");
	shared_release(model);
}

TEST(a_reload_tells_of_the_changes_that_commands_hide)
{
	struct model *model = model_of(SERVICES SERVICE("web", "80", BOTH));
	const char *changed =
		SERVICES SERVICE("web", "80", "{address: 10.0.0.1, weight: 5}, 10.0.0.2");

	change_web(&model, edit_backends_set, "{'address': '10.0.0.1', 'weight': 7}");
	must_reload(&model, SERVICES SERVICE("web", "80", BOTH), 0);
	must_reload(&model, changed, 2);
	must_reload(&model, changed, 0);
	change(&model, edit_service_remove, "{'service': 'web'}");
	must_reload(&model, SERVICES SERVICE("web", "80", BOTH), 2);
	shared_release(model);
}

TEST(a_service_that_the_file_has_named_goes_when_the_file_drops_it)
{
	struct model *model = model_of(SERVICES SERVICE("web", "80", BOTH));

	change(&model, edit_service_add,
	       "{'service': 'api', 'settings': {'vips': '192.0.2.10', 'ports': 81}}");
	must_reload(&model, SERVICES SERVICE("web", "80", BOTH), 0);
	assert_non_null(config_find(&model->running, "api"));
	must_reload(&model, SERVICES SERVICE("web", "80", BOTH) SERVICE("api", "81", ""), 0);
	must_reload(&model, SERVICES SERVICE("web", "80", BOTH), 0);
	assert_null(config_find(&model->running, "api"));
	shared_release(model);
}

TEST(removing_a_service_ends_no_drain_of_another)
{
	struct model *model = model_of(SERVICES SERVICE("api", "443", BOTH) SERVICE(
		"rest", "any", BOTH) SERVICE("tls", "444", BOTH));

	change(&model, edit_backends_drain, "{'all': true, 'backends': ['10.0.0.1']}");
	change(&model, edit_service_remove, "{'service': 'api'}");
	change(&model, edit_service_remove, "{'service': 'tls'}");
	assert_pool(model, "rest", "10.0.0.1 draining, 10.0.0.2 starting");
	shared_release(model);
}

TEST(a_service_can_be_removed_from_above_one_that_is_all_drained)
{
	struct model *model =
		model_of(SERVICES SERVICE("web", "any", "10.0.0.1") SERVICE("api", "443", BOTH));

	change_web(&model, edit_backends_drain, "'10.0.0.1'");
	change(&model, edit_service_remove, "{'service': 'api'}");
	assert_pool(model, "web", "10.0.0.1 draining");
	shared_release(model);
}

TEST(a_merge_takes_from_commands_only_what_harms_no_part)
{
	static const char *const parts =
		SERVICES SERVICE("web", "80", BOTH) SERVICE("tls", "443", BOTH);
	struct model *model = model_of(parts);
	const struct service *site;

	change(&model, edit_service_remove, "{'service': 'tls'}");
	change(&model, edit_service_set, "{'service': 'web', 'settings': {'tunnel_port': 7000}}");
	change_web(&model, edit_backends_remove, "'10.0.0.2'");
	change_web(&model, edit_backends_add, "'10.0.0.3'");
	must_reload(&model, SERVICES SERVICE("site", "80, 443", BOTH), 3);
	site = config_find(&model->running, "site");
	assert_int_equal(site->tunnel_port, service_defaults()->tunnel_port);
	assert_int_equal(site->backends.count, 3);
	shared_release(model);
}

TEST(ports_that_a_command_has_set_cannot_take_others_down)
{
	struct model *model =
		model_of(SERVICES SERVICE("web", "80, 81", BOTH) SERVICE("tls", "443", BOTH));

	change(&model, edit_service_set, "{'service': 'web', 'settings': {'ports': '80-82'}}");
	assert_contains(reload(&model, SERVICES SERVICE("web", "80, 81, 443", BOTH)).err.text,
			"the file still lists");
	assert_contains(
		reload(&model, SERVICES SERVICE("a", "80", BOTH) SERVICE("b", "81", BOTH)).err.text,
		"clashes");
	shared_release(model);
}

TEST(a_merge_of_drains_that_takes_every_backend_is_refused)
{
	struct model *model =
		model_of(SERVICES SERVICE("web", "80, 443", BOTH) SERVICE("q", "81", "10.0.0.1"));

	change_web(&model, edit_backends_drain, "'10.0.0.1'");
	assert_contains(reload(&model, SERVICES SERVICE("web", "80", BOTH)
					       SERVICE("q", "81, 443", "10.0.0.1"))
				.err.text,
			"\"q\" inherits drains");
	shared_release(model);
}

TEST(a_backend_that_comes_with_one_port_takes_no_new_flows_of_the_others)
{
	struct model *model = model_of(SERVICES SERVICE("a", "80, 81", "10.0.0.1")
					       SERVICE("b", "443", "10.0.0.2"));

	must_reload(&model,
		    SERVICES SERVICE("a", "80", "10.0.0.1")
			    SERVICE("b", "81, 443", "10.0.0.2, 10.0.0.3"),
		    0);
	assert_pool(model, "b", "10.0.0.1 removing, 10.0.0.2 starting, 10.0.0.3 starting");
	shared_release(model);
}

TEST(a_backend_that_a_merge_lets_go_is_a_backup_only_if_it_was_in_every_part)
{
	struct model *model = model_of(
		SERVICES SERVICE("a", "80", "10.0.0.1, " SPARE("10.0.0.2") ", " SPARE("10.0.0.3"))
			SERVICE("b", "81", BOTH ", " SPARE("10.0.0.3")));

	must_reload(&model, SERVICES SERVICE("a", "80, 81", "10.0.0.1"), 0);
	assert_false(backend_in(model, "a", "10.0.0.2")->config.backup);
	assert_true(backend_in(model, "a", "10.0.0.3")->config.backup);
	shared_release(model);
}

TEST(only_its_own_check_makes_a_backend_the_primary)
{
	struct model *model = model_of(UNCHECKED_WEB TWO_BACKENDS);

	change(&model, edit_service_set,
	       "{'service': 'web', 'settings': {'single_primary': true, 'check': 'http'}}");
	assert_pool(model, "web", "10.0.0.1 starting, 10.0.0.2 starting");
	set_health(model, "UD");
	change(&model, edit_service_set,
	       "{'service': 'web', 'settings': {'check.interval': '2s'}}");
	assert_pool(model, "web", "10.0.0.1 up, 10.0.0.2 down");
	change(&model, edit_service_set,
	       "{'service': 'web', 'settings': {'check.path': '/other'}}");
	assert_pool(model, "web", "10.0.0.1 starting, 10.0.0.2 down");
	shared_release(model);
}

TEST(many_services_beside_a_large_one_do_not_use_up_the_ids)
{
	struct model *model = model_of(SERVICES SERVICE("web", "any", ""));
	json_t *services = json_object();
	json_t *backends = json_array();
	struct edit_result result;
	size_t total = 0;
	char *text;

	for (uint32_t i = 0; i < 400; i++) {
		struct hb_addr backend = address_number(i);

		json_array_append_new(backends, json_string(addr_text(&backend).text));
	}
	assert_false(edit_try(&model, edit_backends_add,
			      json_pack("{ss sO}", "service", "web", "backends", backends))
			     .status);
	for (int port = 1; port <= 100; port++) {
		char name[16];

		snprintf(name, sizeof(name), "s%d", port);
		json_object_set_new(services, name,
				    json_pack("{ss si ss}", "vips", "192.0.2.10", "ports", port,
					      "backends", "10.9.0.1"));
	}
	json_object_set_new(services, "web",
			    json_pack("{ss ss so}", "vips", "192.0.2.10", "ports", "any",
				      "backends", backends));
	backends = json_pack("{so}", "services", services);
	text = json_dumps(backends, 0);
	result = edit_try(&model, edit_put_config, json_pack("{ss}", "text", text));
	assert_int_equal(result.status, -1);
	assert_contains(result.err.text,
			"too many to keep; move fewer ports at once, or break them");
	result = edit_try(&model, edit_put_config,
			  json_pack("{ss sb}", "text", text, "force", true));
	assert_true(!result.status && result.warnings == 1);
	array_for_each(pool, &model->pools)
		total += pool->backends.count;
	assert_in_range(total, 10000, BACKENDS_MAX - 400);
	json_decref(backends);
	free(text);
	shared_release(model);
}

TEST(services_that_exchange_only_their_ports_keep_drains_and_commands)
{
	struct model *model = model_of(SERVICES SERVICE("web", "80", "10.0.0.1")
					       SERVICE("next", "81", "10.0.0.2"));

	change_web(&model, edit_backends_drain, "'10.0.0.1'");
	change_web(&model, edit_backends_add, "'10.0.0.3'");
	must_reload(&model,
		    SERVICES SERVICE("web", "81", "10.0.0.1") SERVICE("next", "80", "10.0.0.2"), 0);
	assert_pool(model, "web", "10.0.0.1 draining*, 10.0.0.2 removing*, 10.0.0.3 starting*");
	assert_pool(model, "next", "10.0.0.1 removing, 10.0.0.2 starting*, 10.0.0.3 removing*");
	shared_release(model);
}

TEST(saving_what_runs_over_the_file_changes_nothing)
{
	struct model *model = model_of(SERVICES SERVICE("web", "80, 81", BOTH));
	struct edit_result result;

	change(&model, edit_service_set, "{'service': 'web', 'settings': {'ports': 80}}");
	change(&model, edit_service_add,
	       "{'service': 'b', 'settings': {'vips': '192.0.2.10', 'ports': 81, 'backends': "
	       "'10.0.0.1'}}");
	change_web(&model, edit_backends_add, "'10.0.0.3'");
	result = reload(&model, SERVICES SERVICE("web", "80", BOTH ", 10.0.0.3")
					SERVICE("b", "81", "10.0.0.1"));
	assert_true(!result.status && !result.changes && !result.warnings);
	shared_release(model);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(saving_what_runs_over_the_file_changes_nothing),
		cmocka_unit_test(services_that_exchange_only_their_ports_keep_drains_and_commands),
		cmocka_unit_test(removing_a_service_ends_no_drain_of_another),
		cmocka_unit_test(a_merge_takes_from_commands_only_what_harms_no_part),
		cmocka_unit_test(ports_that_a_command_has_set_cannot_take_others_down),
		cmocka_unit_test(a_merge_of_drains_that_takes_every_backend_is_refused),
		cmocka_unit_test(
			a_backend_that_comes_with_one_port_takes_no_new_flows_of_the_others),
		cmocka_unit_test(only_its_own_check_makes_a_backend_the_primary),
		cmocka_unit_test(many_services_beside_a_large_one_do_not_use_up_the_ids),
		cmocka_unit_test(health_and_drains_follow_the_port_and_not_the_name),
		cmocka_unit_test(a_service_that_moves_to_other_ports_goes_by_its_name),
		cmocka_unit_test(
			each_part_of_a_split_lets_go_of_the_backends_that_it_does_not_list),
		cmocka_unit_test(a_merge_keeps_the_drains_and_backends_of_all_parts),
		cmocka_unit_test(a_service_that_a_command_removes_leaves_nothing_to_another),
		cmocka_unit_test(what_commands_changed_follows_a_rename_and_a_split),
		cmocka_unit_test(a_service_can_be_removed_from_above_one_that_is_all_drained),
		cmocka_unit_test(
			a_backend_that_a_merge_lets_go_is_a_backup_only_if_it_was_in_every_part),
		cmocka_unit_test(a_rename_does_not_get_past_the_guard_against_emptying),
		cmocka_unit_test(a_reload_tells_of_the_changes_that_commands_hide),
		cmocka_unit_test(a_service_that_the_file_has_named_goes_when_the_file_drops_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
