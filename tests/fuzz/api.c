// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Lines of "METHOD PATH BODY", as changes to a model. Whatever they lead to must survive being
 * stored.
 */
#include "api/routes.h"
#include "config/diff.h"
#include "config/overlay.h"
#include "fuzz.h"

static const char start[] =
	"interfaces: eth0\n"
	"services: {web: {vips: 192.0.2.10, ports: 80, backends: [10.0.1.11, 10.0.1.12]}}\n";

static void model_check_overlay(const struct model *model)
{
	json_t *overlay = overlay_between(&model->file->config, &model->running);
	char *stored = json_dumps(overlay, 0);
	json_t *loaded = json_loads(stored, 0, NULL);
	json_t *globals = overlay_globals_between(&model->file->config, &model->running);
	struct config again;
	struct error err;
	json_t *rest;

	config_copy(&again, &model->file->config);
	assert(!overlay_apply_globals(&again, globals, &err));
	assert(loaded && !overlay_apply(&again, loaded, &err));
	rest = json_array();
	diff_describe_config(&model->running, &again, rest);
	assert(!json_array_size(rest));
	json_decref(rest);
	config_free(&again);
	json_decref(loaded);
	json_decref(overlay);
	json_decref(globals);
	free(stored);
}

static void model_change(struct model **model, char *line)
{
	const struct file_options options = { .path = "/dev/null" };
	struct http_request request = { .query = json_object() };
	struct routed_request call;
	struct error err;

	request.method = strsep(&line, " ");
	request.path = strsep(&line, " ") ?: "";
	request.body = line ?: "";
	request.body_size = strlen(request.body);
	if (!strcmp(request.path, "/v1/reload"))
		json_object_set_new(request.query, "dry_run", json_string("true"));
	if (routes_read(&request, &call, &err) == STATUS_OK && call.edit) {
		struct edit edit = { .options = &options,
				     .request = call.arguments,
				     .changes = json_array(),
				     .warnings = json_array(),
				     .err = &err };

		if (edit_run(call.edit, &edit, *model)) {
			shared_release(*model);
			*model = edit.model;
		}
		json_decref(edit.changes);
		json_decref(edit.warnings);
	}
	json_decref(call.arguments);
	json_decref(request.query);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buffer text = fuzz_text(data, size);
	struct error err;
	struct model *model = model_new(config_file_parse(
		"start", fuzz_text((const uint8_t *)start, strlen(start)), NULL, &err));

	model_settle(model, &err);
	for (char *rest = text.data; rest;)
		model_change(&model, strsep(&rest, "\n"));
	model_check_overlay(model);
	shared_release(model);
	free(text.data);
	return 0;
}
