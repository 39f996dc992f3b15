/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* State directories in tests. */
#pragma once

#include <ftw.h>
#include <unistd.h>

#include "config/json.h"
#include "models.h"
#include "state/store.h"

struct test_store {
	char directory[64];
	struct store *store;
	struct error err;
};

/* In memory, since every save waits for the disk. */
static inline struct test_store test_store_new(void)
{
	struct test_store test = { .directory = "/dev/shm/halbach-unit-XXXXXX" };

	assert_non_null(mkdtemp(test.directory));
	test.store = store_open(test.directory, &test.err);
	assert_non_null(test.store);
	return test;
}

static inline int entry_remove(const char *path, UNUSED const struct stat *status, UNUSED int kind,
			       UNUSED struct FTW *place)
{
	return remove(path);
}

static inline void test_store_free(struct test_store *test)
{
	store_close(test->store);
	assert_int_equal(nftw(test->directory, entry_remove, 4, FTW_DEPTH | FTW_PHYS), 0);
}

/* As a new daemon would. Null if that fails, or if nothing is stored. */
static inline struct model *test_store_load(struct test_store *test)
{
	struct model *model;

	store_close(test->store);
	test->store = store_open(test->directory, &test->err);
	assert_non_null(test->store);
	test->err = (struct error){ "" };
	return store_load(test->store, &model, &test->err) ? NULL : model;
}

static inline void test_store_save(struct test_store *test, const struct model *model)
{
	if (store_save(test->store, model, &test->err))
		fail_msg("%s", test->err.text);
	store_confirm(test->store);
}

struct test_path {
	char text[256];
};

static inline struct test_path path_in(const char *directory, const char *name)
{
	struct test_path path;

	snprintf(path.text, sizeof(path.text), "%.100s/%.100s", directory, name);
	return path;
}

/* The caller frees it. */
static inline char *read_in(const char *directory, const char *name)
{
	struct buffer text;
	struct error err;

	if (file_read(path_in(directory, name).text, INPUT_MAX, &text, &err))
		fail_msg("%s", err.text);
	return text.data;
}

static inline void write_in(const char *directory, const char *name, const char *text)
{
	struct error err;

	assert_int_equal(
		file_replace(path_in(directory, name).text, text, strlen(text), 0600, &err), 0);
}

static inline void assert_file(const char *directory, const char *name, const char *expected)
{
	char *text = read_in(directory, name);

	assert_string_equal(text, expected);
	free(text);
}

static inline void assert_same_backend(const struct backend_state *a, const struct backend_state *b)
{
	assert_true(backend_key_equal(&a->key, &b->key));
	assert_int_equal(a->config.source, b->config.source);
	assert_int_equal(a->config.weight, b->config.weight);
	assert_int_equal(a->config.backup, b->config.backup);
	assert_int_equal(a->status, b->status);
	assert_int_equal(a->drained, b->drained);
	assert_int_equal(a->handover, b->handover);
	if (a->removing) {
		assert_int_equal(a->remove_at, b->remove_at);
		assert_int_equal(a->since, b->since);
	}
}

/* In all that is stored, which health is not. */
static inline void assert_same_model(const struct model *a, const struct model *b)
{
	json_t *configs[] = { config_write(&a->running), config_write(&b->running) };

	assert_true(json_equal(configs[0], configs[1]));
	json_decref(configs[0]);
	json_decref(configs[1]);
	assert_int_equal(a->withdrawn, b->withdrawn);
	assert_int_equal(a->drains.count, b->drains.count);
	for (size_t i = 0; i < a->drains.count; i++) {
		assert_string_equal(a->drains.items[i].service, b->drains.items[i].service);
		assert_true(backend_key_equal(&a->drains.items[i].key, &b->drains.items[i].key));
		assert_int_equal(a->drains.items[i].since, b->drains.items[i].since);
	}
	array_for_each(pool, &a->pools) {
		const struct pool *other = model_pool(b, pool->name);

		assert_int_equal(pool->backends.count, other->backends.count);
		for (size_t i = 0; i < pool->backends.count; i++)
			assert_same_backend(&pool->backends.items[i], &other->backends.items[i]);
	}
}

static inline void assert_loads_as(struct test_store *test, const struct model *expected)
{
	struct model *loaded = test_store_load(test);

	if (!loaded)
		fail_msg("nothing was loaded: %s", test->err.text);
	assert_same_model(expected, loaded);
	shared_release(loaded);
}
