// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The directories in state_v1 were written by release 0.1.0, and must never be edited. Beside each
 * is that daemon's answer to GET /v1/config.
 */
#include <glob.h>
#include <sys/stat.h>

#include "stores.h"

#define FIXTURES "tests/unit/state_v1"
/* Some seconds after they were written. */
#define WRITTEN_MS INT64_C(1798753910000)

static const char *const fixtures[] = { "with_file", "without_file" };

static struct test_store fixture_copy(const char *name)
{
	struct test_path from = path_in(FIXTURES, name);
	struct test_store test = test_store_new();
	glob_t found;

	assert_int_equal(glob(path_in(from.text, "*").text, 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char *text = read_in(from.text, basename(found.gl_pathv[i]));

		write_in(test.directory, basename(found.gl_pathv[i]), text);
		free(text);
	}
	globfree(&found);
	now_ms = WRITTEN_MS;
	return test;
}

static struct model *must_load(struct test_store *test)
{
	struct model *model = test_store_load(test);

	if (!model)
		fail_msg("%s", test->err.text);
	return model;
}

static void assert_untouched(const struct test_store *test, const char *name)
{
	char *original = read_in(path_in(FIXTURES, name).text, "state.json");

	assert_file(test->directory, "state.json", original);
	assert_file(test->directory, "spare.json", original);
	free(original);
}

static void assert_runs(const struct model *model, const char *answer)
{
	char *expected = read_in(FIXTURES, answer);

	assert_json(config_write(&model->running), expected);
	free(expected);
}

TEST(a_directory_with_a_file_is_read)
{
	struct test_store test = fixture_copy("with_file");
	struct model *model = must_load(&test);
	const struct backend_state *leaving = backend_in(model, "deploy", "10.0.1.12");

	assert_runs(model, "with_file.config.json");
	assert_string_equal(model->file->path, "halbach.yaml");
	assert_true(model->withdrawn);
	assert_pool(model, "web",
		    "10.0.1.11 up, 10.0.1.12 draining, 10.0.1.13 removing, 10.0.1.14 up, 10.0.1.15 "
		    "up, 10.0.1.16 removing");
	assert_pool(model, "dns", "2001:db8:1::11 up, 2001:db8:1::12 draining");
	assert_pool(model, "deploy",
		    "10.0.1.11 removing*, 10.0.1.12 removing*, 10.0.1.13 starting*, 10.0.1.14 "
		    "starting*");
	assert_int_equal(web_backend(model, "10.0.1.12")->since, 1798753905237);
	assert_int_equal(web_backend(model, "10.0.1.13")->remove_at, 1798757505364);
	assert_int_equal(web_backend(model, "10.0.1.11")->config.source, BACKEND_FROM_FILE);
	assert_int_equal(web_backend(model, "10.0.1.15")->config.source, BACKEND_FROM_COMMAND);
	assert_int_equal(leaving->config.source, BACKEND_FROM_FILE);
	assert_int_equal(leaving->config.weight, 7);
	assert_true(leaving->config.backup);
	assert_int_equal(leaving->since, 1798753905710);
	shared_release(model);
	test_store_free(&test);
}

TEST(a_directory_without_a_file_is_read)
{
	struct test_store test = fixture_copy("without_file");
	struct model *model = must_load(&test);

	assert_runs(model, "without_file.config.json");
	assert_null(model->file->path);
	assert_false(model->withdrawn);
	assert_pool(model, "web", "10.0.1.11 draining, 10.0.1.12 removing, 10.0.1.13 up");
	array_for_each(backend, &model_pool(model, "web")->backends)
		assert_int_equal(backend->config.source, BACKEND_FROM_COMMAND);
	shared_release(model);
	test_store_free(&test);
}

TEST(an_upgraded_directory_holds_the_same_model)
{
	for (size_t i = 0; i < ARRAY_SIZE(fixtures); i++) {
		struct test_store test = fixture_copy(fixtures[i]);
		struct model *model = must_load(&test);
		char *stored;

		assert_true(store_has_old_format(test.store));
		store_upgrade(test.store, model);
		assert_false(store_has_old_format(test.store));
		stored = read_in(test.directory, "state.json");
		assert_contains(stored, "\"format\": 2");
		assert_file(test.directory, "spare.json", stored);
		assert_loads_as(&test, model);
		assert_false(store_has_old_format(test.store));
		free(stored);
		shared_release(model);
		test_store_free(&test);
	}
}

TEST(until_a_save_is_confirmed_the_directory_stays_in_format_1)
{
	for (size_t i = 0; i < ARRAY_SIZE(fixtures); i++) {
		struct test_store test = fixture_copy(fixtures[i]);
		struct model *model = must_load(&test);

		assert_untouched(&test, fixtures[i]);
		assert_int_equal(store_save(test.store, model, &test.err), 0);
		store_undo(test.store);
		assert_untouched(&test, fixtures[i]);
		/* This fails halfway, with the spare already written. */
		assert_int_equal(mkdir(path_in(test.directory, "state.json.new").text, 0700), 0);
		store_upgrade(test.store, model);
		assert_true(store_has_old_format(test.store));
		assert_untouched(&test, fixtures[i]);
		assert_loads_as(&test, model);
		shared_release(model);
		test_store_free(&test);
	}
}

TEST(either_file_of_format_1_restores_the_other)
{
	for (size_t i = 0; i < 2 * ARRAY_SIZE(fixtures); i++) {
		struct test_store test = fixture_copy(fixtures[i / 2]);
		struct model *model = must_load(&test);

		write_in(test.directory, i % 2 ? "spare.json" : "state.json",
			 "{\"format\": 1, \"file\": null, \"interfaces\": [\"eth0\"], \"overlay\": "
			 "{},"
			 " \"drains\": [], \"members\": [7, {}]}");
		assert_loads_as(&test, model);
		assert_untouched(&test, fixtures[i / 2]);
		shared_release(model);
		test_store_free(&test);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_directory_with_a_file_is_read),
		cmocka_unit_test(a_directory_without_a_file_is_read),
		cmocka_unit_test(an_upgraded_directory_holds_the_same_model),
		cmocka_unit_test(until_a_save_is_confirmed_the_directory_stays_in_format_1),
		cmocka_unit_test(either_file_of_format_1_restores_the_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
