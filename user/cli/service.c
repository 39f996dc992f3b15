// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>

#include "cli/client.h"
#include "cli/output.h"
#include "cli/receiver/hint.h"
#include "config/config.h"

/* A shell passes on '\r\n' as typed, where YAML and JSON have escapes of their own. */
static int flags_unescape(struct invocation *call)
{
	for (const struct setting *setting = service_settings; setting->key; setting++) {
		char *text;

		if (setting->type != &value_bytes || !flag_given(call, setting->flag))
			continue;
		text = check_bytes_unescape(flag_text(call, setting->flag), &call->err);
		if (!text)
			return error_prefix(&call->err, "--%s", setting->flag);
		json_object_set_new(call->flags, setting->flag, json_string(text));
		free(text);
	}
	return 0;
}

static json_t *settings_from_flags(const struct invocation *call)
{
	json_t *settings = json_object();

	for (const struct setting *setting = service_settings; setting->key; setting++)
		if (flag_given(call, setting->flag))
			json_object_set(settings, setting->key,
					json_object_get(call->flags, setting->flag));
	if (flag_given(call, "backend"))
		json_object_set(settings, "backends", json_object_get(call->flags, "backend"));
	return settings;
}

static enum exit_status service_change(struct invocation *call, const char *method,
				       json_t *settings)
{
	return client_show(
		call,
		client_call(call, (struct api_call){ method, "services/*", call->operands.items[0],
						     client_force_query(call), .body = settings }),
		client_print_changes);
}

static enum exit_status service_add_run(struct invocation *call)
{
	enum exit_status status;

	if (flags_unescape(call))
		return EXIT_MISUSE;
	if (!flag_given(call, "vip") || !flag_given(call, "port")) {
		error_format(&call->err, "\"service add\" needs --vip ADDRESS and --port PORT");
		return EXIT_MISUSE;
	}
	status = service_change(call, "POST", settings_from_flags(call));
	if (status == EXIT_DONE && flag_given(call, "backend"))
		hint_receiver(call, call->operands.items[0]);
	return status;
}

static enum exit_status service_set_run(struct invocation *call)
{
	enum exit_status status;
	json_t *settings;

	if (flags_unescape(call))
		return EXIT_MISUSE;
	settings = settings_from_flags(call);
	if (!json_object_size(settings)) {
		json_decref(settings);
		error_format(&call->err,
			     "give a setting to change; see \"halbach service set --help\"");
		return EXIT_MISUSE;
	}
	status = service_change(call, "PATCH", settings);
	if (status == EXIT_DONE && (flag_given(call, "vip") || flag_given(call, "tunnel-port")))
		hint_receiver(call, call->operands.items[0]);
	return status;
}

static enum exit_status service_remove_run(struct invocation *call)
{
	return service_change(call, "DELETE", NULL);
}

static void print_services(const json_t *services)
{
	static const char *const columns[] = { "name",	"vips",	   "protocols",
					       "ports", "forward", "algorithm" };
	struct grid grid =
		grid_begin("", "SERVICE VIPS PROTOCOLS PORTS FORWARD ALGORITHM >BACKENDS");
	const json_t *service;
	size_t i;

	json_array_foreach(services, i, service) {
		for (size_t column = 0; column < ARRAY_SIZE(columns); column++) {
			char *text = field_list(service, columns[column]);

			grid_cell(&grid, "%s", text);
			free(text);
		}
		grid_cell(&grid, "%zu", json_array_size(json_object_get(service, "backends")));
	}
	grid_finish(&grid);
}

static enum exit_status service_list_run(struct invocation *call)
{
	return client_show(call, client_call(call, (struct api_call){ "GET", .path = "services" }),
			   print_services);
}

static const struct flag add_flags[] = {
	{ "backend", "ADDRESS[:PORT]", "backends to begin with", .list = true },
	{ FORCE_FLAG },
	{ 0 },
};

static const struct flag set_flags[] = {
	{ FORCE_FLAG },
	{ 0 },
};

const struct command service_commands[] = {
	{ "service add", "NAME --vip ADDRESS... --port PORT...", "Add a service", 1, 1, add_flags,
	  .takes_settings = true, .run = service_add_run },
	{ "service set", "NAME --SETTING VALUE...", "Change a service's settings", 1, 1, set_flags,
	  .takes_settings = true, .run = service_set_run },
	{ "service remove", "NAME", "Remove a service at once, with its connections", 1, 1,
	  .run = service_remove_run },
	{ "service list", "", "List the services", .run = service_list_run },
	{ 0 },
};
