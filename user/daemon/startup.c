// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/startup.h"

#include <unistd.h>

#include "daemon/change_queue.h"
#include "state/edit.h"

static struct model *model_first(const struct file_options *options, bool has_file,
				 struct error *err)
{
	struct buffer text = { 0 };
	struct config_file *file;

	if (has_file && file_read(options->path, INPUT_MAX, &text, err))
		return NULL;
	file = config_file_parse(has_file ? options->path : NULL, text, options->interfaces, err);
	return file ? model_new(file) : NULL;
}

/* The stored model, on top of the file as it is now or of the last good one; or null. */
static struct model *model_at_start(const struct file_options *options, const struct model *stored,
				    bool read_file, json_t *warnings, struct error *err)
{
	struct edit edit = { .options = options, .warnings = warnings, .err = err };

	if (stored)
		return edit_run(read_file ? edit_reload : edit_resume, &edit, stored);
	edit.model = model_first(options, read_file, err);
	if (edit.model && model_settle(edit.model, err)) {
		shared_release(edit.model);
		return NULL;
	}
	return edit.model;
}

static int startup_try(struct startup *startup, const struct model *stored, bool read_file,
		       struct error *err)
{
	json_t *warnings = json_array();
	struct model *model = model_at_start(startup->options, stored, read_file, warnings, err);
	/*
	 * An earlier release's directory is left as it is until the whole start has succeeded, so
	 * that the release can still read it after a failure.
	 */
	struct pass pass = { .reconciler = startup->reconciler,
			     .model = model,
			     .previous = stored,
			     .has_changes = true,
			     .check = startup->check,
			     .store = !store_has_old_format(startup->store),
			     .result = -1 };

	reconciler_close(startup->reconciler);
	if (model && !reconciler_open(startup->reconciler, startup->store, model, stored,
				      startup->pmtus, err)) {
		pass.pmtus = *startup->pmtus;
		reconcile_run(&pass);
		*err = pass.err;
	}
	if (!pass.result)
		warnings_note(warnings);
	json_decref(warnings);
	shared_release(model);
	json_decref(pass.offloads);
	json_decref(pass.problems);
	return pass.result;
}

int startup_run(struct startup *startup, struct error *err)
{
	const struct file_options *options = startup->options;
	struct model *stored;
	bool has_file;
	int result;

	if (store_load(startup->store, &stored, err))
		return -1;
	has_file =
		options->required || (stored && stored->file->path) || !access(options->path, F_OK);
	result = startup_try(startup, stored, has_file, err);
	if (result && stored && has_file) {
		startup->file_error = *err;
		result = startup_try(startup, stored, false, err);
	}
	shared_release(stored);
	return result;
}
