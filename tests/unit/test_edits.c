// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/json.h"
#include "models.h"

#define DNS "  dns: {vips: [192.0.2.10], ports: [53], check: none, backends: [10.0.0.2]}\n"

static const struct service *web(const struct model *model)
{
	return config_find(&model->running, "web");
}

TEST(bad_requests_are_refused_with_their_cause)
{
	static const struct {
		edit_function function;
		const char *request;
		const char *message;
	} cases[] = {
		{ edit_backends_add, "{'service': 'web'}", "must be a list" },
		{ edit_backends_add, "{'backends': []}", "give either" },
		{ edit_backends_add, "{'service': 'web', 'all': true, 'backends': []}",
		  "give either" },
		{ edit_backends_add, "{'service': 'wob', 'backends': []}", "did you mean \"web\"" },
		{ edit_backends_add, "{'service': 'web', 'backends': ['10.0.0.4', '10.0.0.4']}",
		  "listed twice" },
		{ edit_backends_add, "{'service': 'web', 'backends': ['192.0.2.10']}",
		  "also a VIP" },
		{ edit_backends_add, "{'service': 'web', 'backends': ['10.0.0.4:80']}",
		  "leave out the port" },
		{ edit_backends_drain, "{'service': 'web', 'backends': ['10.0.0.1:80']}",
		  "has no backend 10.0.0.1:80" },
		{ edit_backends_drain, "{'service': 'web', 'backends': ['10.0.0.9']}",
		  "service \"web\" has no backend 10.0.0.9" },
		{ edit_backends_drain, "{'all': true, 'backends': ['10.0.0.9']}",
		  "no service has the backend" },
		{ edit_backends_enable, "{'service': 'web', 'backends': ['10.0.0.2']}",
		  "being removed" },
		{ edit_backends_set, "{'service': 'web', 'backends': ['10.0.0.2']}",
		  "being removed" },
		{ edit_backends_replace, "{'service': 'web', 'backends': []}", "--allow-empty" },
		{ edit_service_add, "{'service': 'web', 'settings': {'ports': 81}}",
		  "exists with other settings (web: ports [80] -> [81])" },
		{ edit_service_add,
		  "{'service': 'new', 'settings': {'vips': '192.0.2.10', 'ports': 80}}",
		  "clashes with" },
		{ edit_service_add,
		  "{'service': 'new', 'settings': {'vips': '192.0.2.11', 'ports': 80, "
		  "'backends': '10.0.0.1:80'}}",
		  "leave out the port" },
		{ edit_service_set, "{'service': 'web', 'settings': {'backends': []}}",
		  "/v1/backends/add" },
		{ edit_service_set, "{'service': 'new', 'settings': {}}", "there is no service" },
		{ edit_reload, "{}", "/no/such/halbach.yaml" },
	};
	struct model *model = model_of(UNCHECKED_WEB TWO_BACKENDS);

	change_web(&model, edit_backends_remove, "'10.0.0.2'");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct edit_result result =
			edit_try(&model, cases[i].function, json_of(cases[i].request));

		assert_int_equal(result.status, -1);
		assert_contains(result.err.text, cases[i].message);
	}
	shared_release(model);
}

TEST(repeating_a_change_is_harmless)
{
	static const char add[] =
		"{'service': 'new', 'settings': {'vips': '192.0.2.11', 'ports': 80}}";
	struct model *model = model_of(UNCHECKED_WEB TWO_BACKENDS);

	for (size_t again = 0; again < 2; again++) {
		assert_int_equal(change_web(&model, edit_backends_drain, "'10.0.0.1'").changes,
				 !again);
		assert_int_equal(change(&model, edit_withdraw, "{}").changes, !again);
		assert_int_equal(change(&model, edit_backends_remove,
					"{'service': 'web', 'backends': ['10.0.0.2'], 'now': true}")
					 .warnings,
				 again);
		change(&model, edit_service_add, add);
	}
	assert_pool(model, "web", "10.0.0.1 draining");
	assert_true(model->withdrawn);
	assert_int_equal(model->running.services.count, 2);
	for (size_t again = 0; again < 2; again++) {
		assert_int_equal(change(&model, edit_service_remove, "{'service': 'new'}").warnings,
				 again);
		assert_int_equal(change(&model, edit_announce, "{}").changes, !again);
	}
	assert_false(model->withdrawn);
	assert_null(model_pool(model, "new"));
	shared_release(model);
}

TEST(all_means_each_service_that_has_the_backend)
{
	struct model *model = model_of(UNCHECKED_WEB TWO_BACKENDS DNS);

	change(&model, edit_backends_drain, "{'all': true, 'backends': ['10.0.0.1', '10.0.0.2']}");
	assert_pool(model, "web", "10.0.0.1 draining, 10.0.0.2 draining");
	assert_pool(model, "dns", "10.0.0.2 draining");
	change_web(&model, edit_backends_remove, "'10.0.0.2'");
	assert_pool(model, "dns", "10.0.0.2 draining");
	change(&model, edit_backends_enable, "{'all': true, 'backends': ['10.0.0.2']}");
	assert_pool(model, "web", "10.0.0.1 draining, 10.0.0.2 removing");
	assert_pool(model, "dns", "10.0.0.2 up");
	shared_release(model);
}

TEST(removing_by_command_ends_drains)
{
	struct model *model = model_of(UNCHECKED_WEB TWO_BACKENDS DNS);

	change(&model, edit_backends_drain, "{'all': true, 'backends': ['10.0.0.1', '10.0.0.2']}");
	change_web(&model, edit_backends_remove, "'10.0.0.1'");
	change(&model, edit_service_remove, "{'service': 'dns'}");
	change(&model, edit_reset, "{}");
	assert_pool(model, "web", "10.0.0.1 up, 10.0.0.2 draining");
	assert_pool(model, "dns", "10.0.0.2 up");
	shared_release(model);
}

TEST(enabling_overrides_a_drain_in_the_file)
{
	struct model *model =
		model_of(UNCHECKED_WEB "    backends: [{address: 10.0.0.1, state: draining}]\n");

	assert_pool(model, "web", "10.0.0.1 draining");
	change_web(&model, edit_backends_enable, "'10.0.0.1'");
	assert_pool(model, "web", "10.0.0.1 up");
	shared_release(model);
}

TEST(backends_on_one_address_are_edited_apart)
{
	struct model *model = model_of(NAT_WEB "    backends: [10.0.0.1]\n");

	change_web(&model, edit_backends_add, "'10.0.0.1:82', '10.0.0.1:80', '10.0.0.1:81'");
	change_web(&model, edit_backends_drain, "'10.0.0.1:80', '10.0.0.1:82'");
	change_web(&model, edit_backends_enable, "'10.0.0.1:82'");
	change_web(&model, edit_backends_remove, "'10.0.0.1:81'");
	change_web(&model, edit_backends_set, "{'address': '10.0.0.1:82', 'weight': 5}");
	assert_pool(model, "web",
		    "10.0.0.1 up, 10.0.0.1:80 draining, 10.0.0.1:81 removing, 10.0.0.1:82 up");
	change(&model, edit_backends_finish, "[['web', '10.0.0.1:81']]");
	assert_pool(model, "web", "10.0.0.1 up, 10.0.0.1:80 draining, 10.0.0.1:82 up");
	assert_json(
		backends_write(web(model)),
		"['10.0.0.1', '10.0.0.1:80', {'address': '10.0.0.1', 'port': 82, 'weight': 5}]");
	shared_release(model);
}

TEST(a_new_type_of_check_drops_the_old_types_keys)
{
	struct model *model = model_of(WEB "    check: {type: http, path: /ready, rise: 7}\n");

	change(&model, edit_service_set, "{'service': 'web', 'settings': {'check': 'tcp'}}");
	assert_string_equal(web(model)->check.path.items, "/");
	assert_int_equal(web(model)->check.rise, 7);
	shared_release(model);
}

TEST(a_reload_keeps_what_commands_changed_and_a_reset_drops_it)
{
	struct model *model = model_of(UNCHECKED_WEB TWO_BACKENDS DNS);

	change(&model, edit_service_set, "{'service': 'web', 'settings': {'slow_start': '1m'}}");
	change(&model, edit_service_remove, "{'service': 'dns'}");
	assert_int_equal(
		reload(&model, UNCHECKED_WEB "    drain_timeout: 1s\n" TWO_BACKENDS DNS).status, 0);
	assert_int_equal(web(model)->slow_start_ms, MINUTE);
	assert_null(model_pool(model, "dns"));
	change(&model, edit_reset, "{}");
	assert_int_equal(web(model)->slow_start_ms, 0);
	assert_int_equal(web(model)->drain_timeout_ms, SECOND);
	assert_pool(model, "dns", "10.0.0.2 up");
	shared_release(model);
}

TEST(a_reload_that_would_empty_or_clash_is_refused)
{
	static const char *const cases[][2] = {
		{ SERVICES, "no service would be left" },
		{ UNCHECKED_WEB, "would be left with no backends" },
		{ SERVICES "  web: {vips: 192.0.2.10, ports: 80, backends: '10.0.0.1:80'}",
		  "leave out the port" },
		{ UNCHECKED_WEB TWO_BACKENDS "  new: {vips: 192.0.2.10, ports: 81}\n",
		  "with the changes made by command" },
	};
	struct model *model = model_of(UNCHECKED_WEB TWO_BACKENDS);

	change(&model, edit_service_set, "{'service': 'web', 'settings': {'ports': 81}}");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct edit_result result = reload(&model, cases[i][0]);

		assert_contains(result.err.text, cases[i][1]);
	}
	change(&model, edit_reload,
	       "{'name': 'f', 'text': 'interfaces: eth0', 'allow_empty': true}");
	assert_int_equal(model->pools.count, 0);
	shared_release(model);
}

TEST(resuming_puts_the_command_lines_interfaces_over_the_last_good_file)
{
	struct file_options options = { .interfaces = json_of("['eth7']") };
	struct model *model = model_of(UNCHECKED_WEB TWO_BACKENDS);
	struct error err;

	change_web(&model, edit_backends_add, "'10.0.0.3'");
	assert_int_equal(edit_resume(&(struct edit){ model, &options, .err = &err }), 0);
	assert_int_equal(model->running.interfaces.count, 1);
	assert_string_equal(model->running.interfaces.items[0].text, "eth7");
	assert_pool(model, "web", "10.0.0.1 up, 10.0.0.2 up, 10.0.0.3 up");
	json_decref(options.interfaces);
	shared_release(model);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_requests_are_refused_with_their_cause),
		cmocka_unit_test(repeating_a_change_is_harmless),
		cmocka_unit_test(all_means_each_service_that_has_the_backend),
		cmocka_unit_test(removing_by_command_ends_drains),
		cmocka_unit_test(enabling_overrides_a_drain_in_the_file),
		cmocka_unit_test(backends_on_one_address_are_edited_apart),
		cmocka_unit_test(a_new_type_of_check_drops_the_old_types_keys),
		cmocka_unit_test(a_reload_keeps_what_commands_changed_and_a_reset_drops_it),
		cmocka_unit_test(a_reload_that_would_empty_or_clash_is_refused),
		cmocka_unit_test(
			resuming_puts_the_command_lines_interfaces_over_the_last_good_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
