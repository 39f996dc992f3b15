// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/edit.h"

#include "config/overlay.h"

static struct config_file *edit_read_file(struct edit *edit)
{
	const json_t *given = json_object_get(edit->request, "text");
	struct buffer text;

	if (given) {
		text.size = json_string_length(given);
		text.data = mem_copy(json_string_value(given), text.size + 1, 1);
	} else if (file_read(edit->options->path, INPUT_MAX, &text, edit->err)) {
		return NULL;
	}
	return config_file_parse(given ? edit_text(edit, "name") : edit->options->path, text,
				 edit->options->interfaces, edit->err);
}

static int edit_refuse_emptying(struct edit *edit, const struct config *before)
{
	if (before->services.count && !edit->model->running.services.count)
		return error_set(
			edit->err,
			"%s: no service would be left; reload with --allow-empty if that is meant",
			edit->model->file->path);
	array_for_each(service, &edit->model->running.services) {
		const struct service *old = config_find(before, service->name);

		if (old && old->backends.count && !service->backends.count)
			return error_set(
				edit->err,
				"%s: service \"%s\" would be left with no backends; reload with "
				"--allow-empty if that is meant",
				edit->model->file->path, service->name);
	}
	return 0;
}

static int edit_rebase(struct edit *edit, struct config_file *file)
{
	struct model *model = edit->model;
	struct config before;
	json_t *overlay;
	int result;

	if (!file)
		return -1;
	overlay = overlay_between(&model->file->config, &model->running);
	config_copy(&before, &model->running);
	if (model_rebase(model, file, overlay, edit->err) || model_settle(model, edit->err))
		result = error_prefix(
			edit->err,
			"%s, with the changes made by command (see \"halbach config diff\")",
			file->path);
	else
		result = edit_flag(edit, "allow_empty") ? 0 : edit_refuse_emptying(edit, &before);
	config_free(&before);
	json_decref(overlay);
	return result;
}

int edit_reload(struct edit *edit)
{
	return edit_rebase(edit, edit_read_file(edit));
}

int edit_resume(struct edit *edit)
{
	const struct config_file *file = edit->model->file;
	struct buffer text = file->text;

	if (!json_array_size(edit->options->interfaces))
		return 0;
	text.data = file->path ? mem_copy(text.data, text.size + 1, 1) : NULL;
	return edit_rebase(
		edit, config_file_parse(file->path, text, edit->options->interfaces, edit->err));
}

int edit_reset(struct edit *edit)
{
	return model_rebase(edit->model, shared_hold(edit->model->file), NULL, edit->err);
}

static int edit_set_withdrawn(struct edit *edit, bool withdrawn)
{
	if (edit->model->withdrawn != withdrawn)
		json_array_append_new(
			edit->changes,
			json_string(withdrawn ? "withdrawn from the fleet; it keeps forwarding"
					      : "no longer withdrawn"));
	edit->model->withdrawn = withdrawn;
	return 0;
}

int edit_withdraw(struct edit *edit)
{
	return edit_set_withdrawn(edit, true);
}

int edit_announce(struct edit *edit)
{
	return edit_set_withdrawn(edit, false);
}
