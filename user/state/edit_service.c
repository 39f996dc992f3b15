// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/edit.h"

#include "config/diff.h"
#include "config/json.h"
#include "config/service_check.h"

static int edit_read_settings(struct edit *edit, struct service *service)
{
	struct config_error error = { .err = edit->err };

	return service ? service_read(service, json_object_get(edit->request, "settings"),
				      BACKEND_FROM_COMMAND, &error)
		       : -1;
}

/* Adding a service again is harmless, but it must not change one that is in use by accident. */
static int edit_service_add_again(struct edit *edit, struct service *service)
{
	json_t *differences = json_array();
	struct config before;
	int result;

	config_copy(&before, &edit->model->running);
	result = edit_read_settings(edit, service);
	diff_describe_settings(config_find(&before, service->name), service, differences);
	if (!result && json_array_size(differences))
		result =
			error_set(edit->err,
				  "service \"%s\" exists with other settings (%s); change it with "
				  "\"service set\"",
				  service->name, json_string_value(json_array_get(differences, 0)));
	config_free(&before);
	json_decref(differences);
	return result;
}

int edit_service_add(struct edit *edit)
{
	struct service *service = config_find(&edit->model->running, edit_text(edit, "service"));

	if (service)
		return edit_service_add_again(edit, service);
	return edit_read_settings(
		edit, config_add(&edit->model->running, edit_text(edit, "service"), edit->err));
}

int edit_service_set(struct edit *edit)
{
	struct service *service =
		config_require(&edit->model->running, edit_text(edit, "service"), edit->err);

	if (json_object_get(json_object_get(edit->request, "settings"), "backends"))
		return error_set(
			edit->err,
			"backends are changed through /v1/backends/add, remove and replace");
	if (edit_read_settings(edit, service))
		return -1;
	/* The old type's keys go with it; those of the request must suit the new one. */
	check_forget_unused(service);
	return edit_read_settings(edit, service);
}

int edit_service_remove(struct edit *edit)
{
	struct service *service =
		config_require(&edit->model->running, edit_text(edit, "service"), edit->err);

	model_forget(edit->model, edit_text(edit, "service"));
	if (service)
		config_remove(&edit->model->running, service);
	else
		json_array_append_new(edit->warnings, json_string(edit->err->text));
	return 0;
}
