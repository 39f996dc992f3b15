// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/edit.h"

#include <stdlib.h>
#include <string.h>

#include "config/diff.h"
#include "config/lineage.h"
#include "config/overlay.h"
#include "config/overlay_follow.h"
#include "config/validate.h"

#define HIDDEN_LINES_MAX 20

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

static uint64_t ports_lost(const struct port_owners *before, const struct port_owners *after)
{
	struct successions successions = successions_find(before, after);
	uint64_t lost = 0;

	array_for_each(each, &successions)
		lost += each->to == NO_OWNER ? each->ports : 0;
	free(successions.items);
	return lost;
}

static bool service_keeps_ports(const struct service *service, const struct config *old_file)
{
	const struct service *old = config_find(old_file, service->name);

	return old && old->protocols == service->protocols &&
	       array_equal(&old->vips, &service->vips) && array_equal(&old->ports, &service->ports);
}

/* As when the file moves a port to a service whose ports a command has set. */
static int model_refuse_hidden_ports(const struct model *model, const struct config *old_file,
				     const struct config *before, struct error *err)
{
	struct port_owners served = lineage_owners(before);
	struct port_owners filed = lineage_owners(&model->file->config);
	struct port_owners running = lineage_owners(&model->running);
	uint64_t lost = ports_lost(&served, &running);
	bool hidden;

	array_for_each(owned, &filed)
		if (!service_keeps_ports(&model->file->config.services.items[owned->owner],
					 old_file))
			*array_push(&running) = *owned;
	hidden = lost && ports_lost(&served, &running) < lost;
	free(served.items);
	free(filed.items);
	free(running.items);
	return hidden ? error_set(err, "no service would have some ports that are served now and "
				       "that the file still lists")
		      : 0;
}

/* Runs `file` with what commands had changed of the one before, which the caller holds. */
static int edit_rebase_overlay(struct edit *edit, struct config_file *file,
			       const struct config *before)
{
	struct model *model = edit->model;
	const struct config *old_file = &model->file->config;
	json_t *globals = overlay_globals_between(old_file, before);
	json_t *overlay = overlay_between(old_file, before);
	json_t *followed = overlay_follow(overlay, old_file, &file->config, edit->warnings);
	struct error *err = edit->err;
	int result;

	/* As when what runs has been saved over the file, with the names that commands gave. */
	array_for_each(service, &file->config.services)
		if (config_find(before, service->name) &&
		    service_equal(service, config_find(before, service->name)))
			json_object_del(followed, service->name);
	result = model_rebase(model, file, followed, err) ||
		 overlay_apply_globals(&model->running, globals, err) ||
		 config_validate(&model->running, &(struct config_error){ .err = err }) ||
		 model_refuse_hidden_ports(model, old_file, before, err);

	json_decref(followed);
	json_decref(overlay);
	json_decref(globals);
	return result ? error_prefix(err,
				     "%s, with the changes made by command (see \"halbach config "
				     "diff\")",
				     file->path)
		      : 0;
}

static void edit_warn_of_hidden(struct edit *edit, const struct config *old_file)
{
	json_t *lines = json_array();
	size_t count;

	diff_describe_hidden(old_file, &edit->model->file->config, &edit->model->running, lines);
	count = json_array_size(lines);
	for (size_t i = 0; i < count && i < HIDDEN_LINES_MAX; i++)
		json_array_append(edit->warnings, json_array_get(lines, i));
	if (count)
		json_array_append_new(
			edit->warnings,
			json_sprintf("commands hide %zu of the file's changes; see "
				     "\"halbach config diff\", and drop them all with "
				     "\"halbach config reset\"",
				     count));
	json_decref(lines);
}

static int edit_rebase(struct edit *edit, struct config_file *file)
{
	const struct config_file *old_file;
	struct config before;
	int result;

	if (!file)
		return -1;
	old_file = shared_hold(edit->model->file);
	config_copy(&before, &edit->model->running);
	result = edit_rebase_overlay(edit, file, &before);
	if (!result && edit_refuse_emptying(edit, &before, "reload with --allow-empty"))
		result = error_prefix(edit->err, "%s", file->path);
	if (!result)
		edit_warn_of_hidden(edit, &old_file->config);
	config_free(&before);
	shared_release(old_file);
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
	if (withdrawn && config_uses_nat(&edit->model->running) &&
	    !edit->model->running.sync_peers.count)
		json_array_append_new(
			edit->warnings,
			json_string("NAT sessions stay on this balancer, so their flows break as "
				    "soon as another gets their packets"));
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
