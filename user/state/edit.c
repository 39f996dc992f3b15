// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/edit.h"

#include <stdlib.h>
#include <string.h>

#include "config/diff.h"
#include "config/json.h"
#include "config/lineage.h"
#include "state/etag.h"
#include "state/inherit.h"

static int edit_check_precondition(struct edit *edit, const struct config *before)
{
	const char *resource = edit_text(edit, "resource");
	const char *wanted = edit_text(edit, "if_match");
	const char *unwanted = edit_text(edit, "if_none_match");

	edit->is_stale = true;
	if (wanted && !etag_matches(wanted, before, resource))
		return error_set(edit->err,
				 "If-Match: it has been changed since it was read, or is "
				 "not there; read it again");
	if (unwanted && etag_matches(unwanted, before, resource))
		return error_set(edit->err, "If-None-Match: it is there already");
	edit->is_stale = false;
	return 0;
}

static int edit_inherit(struct edit *edit, const struct config *before, json_t *lines)
{
	size_t left_out = model_inherit(edit->model, before, lines);

	if (!left_out)
		return 0;
	if (!edit_flag(edit, "force"))
		return error_set(edit->err,
				 "%zu backends would lose their flows on ports that pass to other "
				 "services, as there are too many to keep; move fewer ports at "
				 "once, or " FORCE_REMEDY,
				 left_out);
	json_array_append_new(edit->warnings,
			      json_sprintf("%zu backends lose their flows on ports that pass to "
					   "other services, as there are too many to keep",
					   left_out));
	return 0;
}

/* A request may have its settings as text, since long lists take long to parse. */
static int edit_call(edit_function function, struct edit *edit)
{
	const json_t *request = edit->request;
	const json_t *text = json_object_get(request, "settings_text");
	json_t *settings;
	json_t *parsed;
	int result;

	if (!text)
		return function(edit);
	if (json_parse(json_string_value(text), json_string_length(text), DOCUMENT_VALUES_MAX,
		       &settings, edit->err))
		return -1;
	edit->request = parsed = json_copy((json_t *)request);
	json_object_set_new(parsed, "settings", settings);
	result = function(edit);
	edit->request = request;
	json_decref(parsed);
	return result;
}

struct model *edit_run(edit_function function, struct edit *edit, const struct model *before)
{
	json_t *inherited;
	int result;

	if (edit_check_precondition(edit, &before->running))
		return NULL;
	inherited = json_array();
	edit->model = model_copy(before);
	result = edit_call(function, edit) ?: edit_inherit(edit, &before->running, inherited);
	if (result || model_settle(edit->model, edit->err) ||
	    (json_array_size(inherited) &&
	     model_check_inherited_drains(edit->model, before, edit->warnings, edit->err))) {
		shared_release(edit->model);
		edit->model = NULL;
	} else if (edit->changes) {
		diff_describe_config(&before->running, &edit->model->running, edit->changes);
		json_array_extend(edit->changes, inherited);
	}
	json_decref(inherited);
	return edit->model;
}

/* The successor that would have no backends: the one of the same name, or any if all are so. */
static const char *successor_emptied(const struct lineage *successors, const struct config *after)
{
	const char *emptied = NULL;
	bool served = false;

	array_for_each(descent, successors) {
		if (config_find(after, descent->to)->backends.count)
			served = true;
		else if (!strcmp(descent->from, descent->to))
			return descent->to;
		else
			emptied = descent->to;
	}
	return served ? NULL : emptied;
}

int edit_refuse_emptying(struct edit *edit, const struct config *before, const char *remedy)
{
	const struct config *after = &edit->model->running;
	struct lineage lineage;
	int result = 0;

	if (edit_flag(edit, "allow_empty"))
		return 0;
	if (before->services.count && !after->services.count)
		return error_set(edit->err, "no service would be left; %s if that is meant",
				 remedy);
	lineage = lineage_find(before, after);
	array_for_each(service, &before->services) {
		struct lineage successors = lineage_from(&lineage, service->name);
		const char *name =
			service->backends.count ? successor_emptied(&successors, after) : NULL;
		const struct service *earlier = name ? config_find(before, name) : NULL;

		/* One that has never had any may gain ports. */
		if (name && !result && (!earlier || earlier->backends.count))
			result = error_set(edit->err,
					   "service \"%s\" would be left with no backends; %s if "
					   "that is meant",
					   name, remedy);
	}
	free(lineage.items);
	return result;
}
