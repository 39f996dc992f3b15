/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Making and changing models in tests, under a clock that only the test moves. */
#pragma once

#include <time.h>

#include "state/edit.h"
#include "unit.h"

#define SECOND INT64_C(1000)
#define MINUTE (60 * SECOND)
#define DAY (24 * 60 * MINUTE)

/* The start of a file; WEB's settings follow, indented by four spaces. */
#define SERVICES "interfaces: [eth0]\nservices:\n"
#define WEB SERVICES "  web:\n    vips: [192.0.2.10]\n    ports: [80]\n"
#define UNCHECKED_WEB WEB "    check: none\n"
#define NAT_WEB UNCHECKED_WEB "    forward: nat\n"
#define TWO_BACKENDS "    backends: [10.0.0.1, 10.0.0.2]\n"

static int64_t now_ms = INT64_C(1700000000000);
static int64_t wall_step_ms; /* by which the wall clock is ahead of the others */

/* It replaces the C library's for the whole test program. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t id, struct timespec *time)
{
	int64_t ms = now_ms + (id == CLOCK_REALTIME ? wall_step_ms : 0);

	*time = (struct timespec){ ms / 1000, ms % 1000 * 1000000 };
	return 0;
}

/* JSON with ' in place of ", to spare the backslashes. */
static inline json_t *json_of(const char *text)
{
	char *copy = mem_format("%s", text);
	json_t *value;

	for (char *at = copy; (at = strchr(at, '\''));)
		*at = '"';
	value = json_loads(copy, 0, NULL);
	free(copy);
	assert_non_null(value);
	return value;
}

/* Frees `value`. */
static inline void assert_json(json_t *value, const char *text)
{
	json_t *expected = json_of(text);

	if (!json_equal(value, expected))
		fail_msg("%s is not %s", json_dumps(value, JSON_COMPACT), text);
	json_decref(expected);
	json_decref(value);
}

static inline void settle(struct model *model)
{
	struct error err;

	if (model_settle(model, &err))
		fail_msg("%s", err.text);
}

static inline struct model *model_of(const char *yaml)
{
	struct buffer text = { mem_format("%s", yaml), strlen(yaml) };
	struct error err;
	struct config_file *file = config_file_parse("/no/such/halbach.yaml", text, NULL, &err);
	struct model *model;

	if (!file)
		fail_msg("%s", err.text);
	model = model_new(file);
	settle(model);
	return model;
}

struct edit_result {
	int status;
	struct error err;
	size_t changes;
	size_t warnings;
};

/* As the daemon does it: the model is replaced if the edit succeeds. It frees the request. */
static inline struct edit_result edit_try(struct model **model, edit_function function,
					  json_t *request)
{
	const struct file_options options = { .path = "/no/such/halbach.yaml" };
	struct edit_result result = { 0 };
	struct edit edit = { .options = &options,
			     .request = request,
			     .changes = json_array(),
			     .warnings = json_array(),
			     .err = &result.err };

	result.status = edit_run(function, &edit, *model) ? 0 : -1;
	result.changes = json_array_size(edit.changes);
	result.warnings = json_array_size(edit.warnings);
	if (!result.status) {
		shared_release(*model);
		*model = edit.model;
	}
	json_decref(edit.changes);
	json_decref(edit.warnings);
	json_decref(request);
	return result;
}

static inline struct edit_result change(struct model **model, edit_function function,
					const char *request)
{
	struct edit_result result = edit_try(model, function, json_of(request));

	if (result.status)
		fail_msg("%s: %s", request, result.err.text);
	return result;
}

/* `backends` are the items of a JSON list. */
#define change_web(model, function, backends) \
	change(model, function, "{'service': 'web', 'backends': [" backends "]}")

static inline struct edit_result reload(struct model **model, const char *yaml)
{
	return edit_try(model, edit_reload,
			json_pack("{ss ss}", "name", "/no/such/halbach.yaml", "text", yaml));
}

static inline struct backend_state *backend_in(const struct model *model, const char *service,
					       const char *text)
{
	const struct pool *pool = model_pool(model, service);
	struct hb_backend_key key = backend_key(text);
	struct backend_state *backend;

	assert_non_null(pool);
	backend = pool_find(pool, &key);
	assert_non_null(backend);
	return backend;
}

#define web_backend(model, text) backend_in(model, "web", text)

/* A letter for each of web's backends in order: Starting, Up, Down, or asking for a dRain. */
static inline void set_health(struct model *model, const char *letters)
{
	static const char known[] = "SUDR";
	const struct pool *pool = model_pool(model, "web");

	assert_int_equal(strlen(letters), pool->backends.count);
	array_for_each(backend, &pool->backends)
		backend->health = strchr(known, *letters++) - known;
	settle(model);
}

/* Like "10.0.0.1 up, 10.0.0.2 removing*", where a star marks a part in a handover. */
static inline void assert_pool(const struct model *model, const char *service, const char *expected)
{
	const struct pool *pool = model_pool(model, service);
	char text[512] = "";

	assert_non_null(pool);
	array_for_each(backend, &pool->backends)
		snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s%s %s%s",
			 *text ? ", " : "", backend_key_text(&backend->key).text,
			 backend_status_names[backend->status], backend->handover ? "*" : "");
	assert_string_equal(text, expected);
}
