// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <glob.h>
#include <sys/stat.h>

#include "state/serialize.h"
#include "stores.h"
#include "util/clock.h"

static const char *const both[] = { "state.json", "spare.json" };

static struct model *changed_model(void)
{
	struct model *model = model_of(NAT_WEB TWO_BACKENDS);

	change_web(&model, edit_backends_drain, "'10.0.0.1'");
	change_web(&model, edit_backends_replace,
		   "'10.0.0.1', {'address': '[2001:db8::1]:80', 'weight': 5}");
	return model;
}

/* The name of the one copy of the file. */
static struct test_path only_copy(const struct test_store *test)
{
	struct test_path name;
	glob_t found;

	assert_int_equal(glob(path_in(test->directory, "file-*").text, 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 1);
	snprintf(name.text, sizeof(name.text), "%s", basename(found.gl_pathv[0]));
	globfree(&found);
	return name;
}

/* A change to this is a new format, and needs a migration. */
TEST(format_2_is_pinned)
{
	struct model *model;

	now_ms = 5000;
	model = changed_model();
	assert_int_equal(STORE_FORMAT, 2);
	assert_json(serialize_write(model),
		    "{'withdrawn': false, 'interfaces': ['eth0'], 'globals': {},"
		    " 'drains': [{'service': 'web', 'backend': '10.0.0.1', 'since': 5000}],"
		    " 'overlay': {'web': {'backends': {'10.0.0.2': null,"
		    "   '[2001:db8::1]:80': {'source': 'command', 'weight': 5}}}},"
		    " 'transitions': ["
		    "  {'service': 'web', 'backend': '10.0.0.2', 'since': 5000, 'source': 'file',"
		    "   'weight': 100, 'backup': false, 'remove_at': 305000, 'handover': true},"
		    "  {'service': 'web', 'backend': '[2001:db8::1]:80', 'since': 5000,"
		    "   'source': 'command', 'weight': 5, 'backup': false, 'remove_at': 0,"
		    "   'handover': true}]}");
	shared_release(model);
}

TEST(damaged_entries_are_refused)
{
	static const char *const cases[][2] = {
		{ "{'overlay': []}", "it is damaged" },
		{ "{'transitions': null}", "it is damaged" },
		{ "{'drains': [{'service': 'web', 'backend': '10.0.0.1'}]}", "entry is damaged" },
		{ "{'drains': [{'service': 'web', 'backend': 'x', 'since': 1}]}",
		  "not an IP address" },
		{ "{'transitions': [{'service': 'web', 'backend': '10.0.0.9', 'since': 1}]}",
		  "not a source" },
		{ "{'overlay': {'web': {'backends': {'10.0.0.9': {'source': 'dns'}}}}}",
		  "not a source" },
		{ "{'overlay': {'web': {'backends': {'10.0.0.9': {'source': 'file'}}}}}",
		  "only a command" },
		{ "{'overlay': {'web': {'backends': {'10.0.0.1': {'added': true}}}}}",
		  "unknown key" },
		{ "{'overlay': {'new': {'added': true}}}", "is required" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct model *model = model_of(UNCHECKED_WEB TWO_BACKENDS);
		json_t *stored = serialize_write(model);
		struct error err;

		json_object_update_new(stored, json_of(cases[i][0]));
		assert_int_equal(serialize_read(model, stored, &err), -1);
		assert_contains(err.text, cases[i][1]);
		json_decref(stored);
		shared_release(model);
	}
}

TEST(a_new_directory_is_empty_and_has_one_user)
{
	struct test_store test = test_store_new();

	assert_null(test_store_load(&test));
	assert_string_equal(test.err.text, "");
	assert_null(store_open(test.directory, &test.err));
	assert_contains(test.err.text, "another halbachd");
	test_store_free(&test);
}

TEST(either_file_is_restored_from_the_other)
{
	static const char *const damages[] = { "", "[]", "{\"format\": 2, \"overl",
					       "{\"format\": 2}", NULL };
	struct test_store test = test_store_new();
	struct model *model = changed_model();
	char *whole;

	test_store_save(&test, model);
	whole = read_in(test.directory, "state.json");
	for (size_t i = 0; i < 2 * ARRAY_SIZE(damages); i++) {
		if (damages[i / 2])
			write_in(test.directory, both[i % 2], damages[i / 2]);
		else
			unlink(path_in(test.directory, both[i % 2]).text);
		assert_loads_as(&test, model);
		assert_file(test.directory, both[i % 2], whole);
	}
	write_in(test.directory, "state.json", "{");
	write_in(test.directory, "spare.json", "{");
	assert_null(test_store_load(&test));
	assert_contains(test.err.text, "state.json (restore it");
	free(whole);
	shared_release(model);
	test_store_free(&test);
}

TEST(a_later_format_is_refused_and_not_replaced_by_the_spare)
{
	struct test_store test = test_store_new();
	struct model *model = changed_model();

	test_store_save(&test, model);
	write_in(test.directory, "state.json", "{\"format\": 3}");
	assert_null(test_store_load(&test));
	assert_contains(test.err.text, "format 3, from a later release; this one reads format 2");
	assert_file(test.directory, "state.json", "{\"format\": 3}");
	shared_release(model);
	test_store_free(&test);
}

TEST(a_damaged_copy_is_restored_only_from_an_unchanged_file)
{
	static const char text[] = UNCHECKED_WEB TWO_BACKENDS;
	struct test_store test = test_store_new();
	struct model *model = model_of(text);

	write_in(test.directory, "halbach.yaml", text);
	assert_int_equal(
		edit_try(&model, edit_reload,
			 json_pack("{ss ss}", "name", path_in(test.directory, "halbach.yaml").text,
				   "text", text))
			.status,
		0);
	test_store_save(&test, model);
	write_in(test.directory, only_copy(&test).text, UNCHECKED_WEB);
	assert_loads_as(&test, model);
	assert_file(test.directory, only_copy(&test).text, text);
	write_in(test.directory, only_copy(&test).text, UNCHECKED_WEB);
	write_in(test.directory, "halbach.yaml", UNCHECKED_WEB);
	assert_null(test_store_load(&test));
	assert_contains(test.err.text, ".yaml is damaged");
	shared_release(model);
	test_store_free(&test);
}

TEST(an_undone_save_leaves_what_was_there)
{
	struct model *other = model_of(UNCHECKED_WEB "    backends: [10.0.0.9]\n");
	struct test_store test = test_store_new();
	struct model *model = changed_model();

	assert_int_equal(store_save(test.store, other, &test.err), 0);
	store_undo(test.store);
	assert_null(test_store_load(&test));
	assert_string_equal(test.err.text, "");
	test_store_save(&test, model);
	assert_int_equal(store_save(test.store, other, &test.err), 0);
	store_undo(test.store);
	assert_file(test.directory, only_copy(&test).text, NAT_WEB TWO_BACKENDS);
	assert_loads_as(&test, model);
	/* A directory in the place of its temporary file makes the second write fail. */
	assert_int_equal(mkdir(path_in(test.directory, "state.json.new").text, 0700), 0);
	assert_int_equal(store_save(test.store, other, &test.err), -1);
	store_undo(test.store);
	assert_loads_as(&test, model);
	shared_release(model);
	shared_release(other);
	test_store_free(&test);
}

#define PICK(seed, list) (list)[random_below(seed, ARRAY_SIZE(list))]

static json_t *random_backends(uint64_t *seed)
{
	static const char *const keys[] = { "10.0.0.1",	       "10.0.0.1:80", "10.0.0.1:81",
					    "10.0.0.2",	       "10.0.0.3",    "2001:db8::1",
					    "[2001:db8::1]:80" };
	json_t *list = json_array();

	for (uint32_t count = 1 + random_below(seed, 2); count--;) {
		json_t *item = json_pack("{ss}", "address", PICK(seed, keys));

		if (!random_below(seed, 3))
			json_object_set_new(item, "weight", json_integer(random_below(seed, 3)));
		if (!random_below(seed, 6))
			json_object_set_new(item, "backup", json_true());
		if (!random_below(seed, 9))
			json_object_set_new(item, "state", json_string("draining"));
		json_array_append_new(list, item);
	}
	return list;
}

/* Returns whether the change was valid. */
static bool random_change(struct model **model, uint64_t *seed)
{
	static const char *const files[] = {
		NAT_WEB TWO_BACKENDS,
		NAT_WEB "    backends: [{address: 10.0.0.2, weight: 9}, 10.0.0.3]\n",
		NAT_WEB TWO_BACKENDS
		"  dns: {vips: 192.0.2.10, ports: 53, check: none, backends: 10.0.0.3}\n",
	};
	static const edit_function edits[] = {
		edit_backends_add,    edit_backends_add,     edit_backends_set,
		edit_backends_drain,  edit_backends_drain,   edit_backends_enable,
		edit_backends_remove, edit_backends_replace, edit_backends_replace,
		edit_service_add,     edit_service_set,	     edit_service_remove,
		edit_reset,	      edit_reload,	     edit_withdraw,
		edit_announce,
	};
	bool dns = random_below(seed, 2);
	json_t *request = json_pack("{ss s{ss si ss}}", "service", dns ? "dns" : "web", "settings",
				    "vips", "192.0.2.10", "ports", dns ? 53 : 80, "check", "none");

	json_object_set_new(json_object_get(request, "settings"), "drain_timeout",
			    json_sprintf("%um", random_below(seed, 9)));
	json_object_set_new(request, "backends", random_backends(seed));
	json_object_set_new(request, "now", json_boolean(!random_below(seed, 4)));
	json_object_set_new(request, "name", json_string("/no/such/halbach.yaml"));
	json_object_set_new(request, "text", json_string(PICK(seed, files)));
	return !edit_try(model, PICK(seed, edits), request).status;
}

TEST(whatever_edits_lead_to_is_loaded_as_it_was_stored)
{
	size_t handovers = 0;
	size_t drains = 0;
	uint64_t seed = 12;

	for (int round = 0; round < 30; round++) {
		struct model *model = model_of(NAT_WEB TWO_BACKENDS);
		struct test_store test = test_store_new();

		for (int step = 0; step < 40; step++) {
			now_ms += random_below(&seed, MINUTE);
			if (!random_change(&model, &seed))
				continue;
			test_store_save(&test, model);
			assert_loads_as(&test, model);
			drains += model->drains.count;
			array_for_each(pool, &model->pools)
				array_for_each(backend, &pool->backends)
					handovers += backend->handover;
		}
		shared_release(model);
		test_store_free(&test);
	}
	assert_true(handovers > 100 && drains > 100);
}

TEST(a_step_of_the_wall_clock_ends_no_removal_early)
{
	struct test_store test = test_store_new();
	struct model *model = model_of(NAT_WEB TWO_BACKENDS);
	struct clock_origin origin = clock_steady_origin();

	change_web(&model, edit_backends_remove, "'10.0.0.2'");
	test_store_save(&test, model);
	shared_release(model);
	wall_step_ms = 60 * MINUTE;
	now_ms += 4 * MINUTE;
	/* As a daemon that starts after the step would have it. */
	clock_steady_resume(origin.boot, origin.offset_ms + wall_step_ms);
	model = test_store_load(&test);
	assert_pool(model, "web", "10.0.0.1 up, 10.0.0.2 removing");
	assert_int_equal(clock_to_wall_ms(web_backend(model, "10.0.0.2")->since),
			 clock_wall_ms() - 4 * MINUTE);
	now_ms += MINUTE;
	settle(model);
	assert_pool(model, "web", "10.0.0.1 up");
	wall_step_ms = 0;
	shared_release(model);
	test_store_free(&test);
}

TEST(a_directory_that_has_lost_anything_is_written_afresh_and_whole)
{
	struct test_store test = test_store_new();
	struct model *model = changed_model();

	test_store_save(&test, model);
	for (int loss = 0; loss < 3; loss++) {
		if (loss)
			assert_false(nftw(test.directory, entry_remove, 4, FTW_DEPTH | FTW_PHYS));
		else
			assert_false(unlink(path_in(test.directory, only_copy(&test).text).text));
		if (loss == 2) {
			assert_false(mkdir(test.directory, 0700));
			test_store_save(&test, model);
		} else {
			assert_false(store_refresh(test.store, model, &test.err));
		}
		assert_null(store_open(test.directory, &test.err));
		assert_loads_as(&test, model);
	}
	shared_release(model);
	test_store_free(&test);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(format_2_is_pinned),
		cmocka_unit_test(a_step_of_the_wall_clock_ends_no_removal_early),
		cmocka_unit_test(a_directory_that_has_lost_anything_is_written_afresh_and_whole),
		cmocka_unit_test(damaged_entries_are_refused),
		cmocka_unit_test(a_new_directory_is_empty_and_has_one_user),
		cmocka_unit_test(either_file_is_restored_from_the_other),
		cmocka_unit_test(a_later_format_is_refused_and_not_replaced_by_the_spare),
		cmocka_unit_test(a_damaged_copy_is_restored_only_from_an_unchanged_file),
		cmocka_unit_test(an_undone_save_leaves_what_was_there),
		cmocka_unit_test(whatever_edits_lead_to_is_loaded_as_it_was_stored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
