// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>
#include <string.h>

#include "cli/client.h"
#include "cli/output.h"
#include "config/json.h"

static void print_breaks(const json_t *breaks)
{
	const json_t *item;
	size_t i;

	json_array_foreach(breaks, i, item) {
		const char *service = field_text(item, "service");
		long long flows = field_number(item, "flows");

		printf("%s%s", service, *service ? ": " : "");
		if (flows)
			printf("%s%lld open flow%s",
			       json_is_true(json_object_get(item, "at_most")) ? "up to " : "",
			       flows, flows == 1 ? "" : "s");
		else
			fputs("an unknown number of flows", stdout);
		printf(" would break: %s\n", field_text(item, "reason"));
	}
	if (!json_array_size(breaks))
		puts("no open flow would break");
}

static void print_dry_run(const json_t *reply)
{
	const json_t *move;
	size_t i;

	client_print_changes(reply);
	json_array_foreach(json_object_get(reply, "moves"), i, move) {
		const char *service = field_text(move, "service");
		bool inherited = strcmp(service, field_text(move, "from")) != 0;

		printf("%s: %.2f%% of the slots would move%s%s\n", service,
		       100 * json_number_value(json_object_get(move, "moved")),
		       inherited ? ", for flows of " : "",
		       inherited ? field_text(move, "from") : "");
	}
	print_breaks(json_object_get(reply, "breaks"));
	puts("(a dry run: nothing was changed)");
}

static enum exit_status reload_run(struct invocation *call)
{
	const char *path = call->operands.count ? call->operands.items[0] : NULL;
	bool dry_run = flag_given(call, "dry-run");
	struct buffer text = { 0 };
	json_t *query;
	json_t *reply;

	if (path && !dry_run) {
		error_format(&call->err,
			     "a reload reads the daemon's own file; only --dry-run takes another");
		return EXIT_MISUSE;
	}
	if (path && file_read(path, INPUT_MAX, &text, &call->err))
		return EXIT_FAILED;
	query = json_pack("{ss* ss* ss*}", "dry_run", dry_run ? "true" : NULL, "allow_empty",
			  flag_given(call, "allow-empty") ? "true" : NULL, "name", path);
	json_object_update_new(query, client_force_query(call));
	reply = client_call(call,
			    (struct api_call){ "POST", "reload", .query = query, .raw = &text });
	free(text.data);
	return client_show(call, reply, dry_run ? print_dry_run : client_print_changes);
}

/* A failure to write shows when main flushes the output. */
static void print_yaml(const json_t *config)
{
	struct error ignored;

	document_write(config, stdout, &ignored);
}

static enum exit_status config_show_run(struct invocation *call)
{
	return client_show(call, client_call(call, (struct api_call){ "GET", .path = "config" }),
			   print_yaml);
}

static enum exit_status config_diff_run(struct invocation *call)
{
	return client_show(call,
			   client_call(call, (struct api_call){ "GET", .path = "config/diff" }),
			   client_print_changes);
}

static enum exit_status config_reset_run(struct invocation *call)
{
	return client_show(
		call,
		client_call(call, (struct api_call){ "POST", .path = "config/reset",
						     .query = client_force_query(call) }),
		client_print_changes);
}

static void print_summary(const json_t *summary)
{
	long long services = field_number(summary, "services");
	long long backends = field_number(summary, "backends");

	printf("valid: %lld service%s, %lld backend%s\n", services, services == 1 ? "" : "s",
	       backends, backends == 1 ? "" : "s");
}

static enum exit_status config_check_run(struct invocation *call)
{
	const char *path = call->operands.items[0];
	json_t *summary = NULL;
	json_int_t backends = 0;
	struct config config;

	if (!config_load(&config, path, &call->err) &&
	    !config_use_interfaces(&config, path, json_object_get(call->flags, "interface"),
				   &call->err)) {
		array_for_each(service, &config.services)
			backends += (json_int_t)service->backends.count;
		summary = json_pack("{sb sI sI so}", "valid", true, "services",
				    (json_int_t)config.services.count, "backends", backends,
				    "config", config_write(&config));
	}
	config_free(&config);
	return client_show(call, summary, print_summary);
}

static const struct flag reload_flags[] = {
	{ "dry-run", .help = "only show what would change, with FILE if one is given" },
	{ "allow-empty", .help = "accept a file that takes all of a service's backends" },
	{ FORCE_FLAG },
	{ 0 },
};

static const struct flag reset_flags[] = {
	{ FORCE_FLAG },
	{ 0 },
};

static const struct flag check_flags[] = {
	{ "interface", "DEV", "for a file that leaves its interfaces to halbachd --interface",
	  .list = true },
	{ 0 },
};

const struct command config_commands[] = {
	{ "reload", "[--dry-run [FILE]]", "Read the configuration file again", 0, 1, reload_flags,
	  .run = reload_run },
	{ "config show", "", "Print what runs, as a file that loads again",
	  .run = config_show_run },
	{ "config diff", "", "Print what commands have changed from the file",
	  .run = config_diff_run },
	{ "config reset", "", "Drop what commands have changed; drains stay", .flags = reset_flags,
	  .run = config_reset_run },
	{ "config check", "FILE", "Validate a file; needs no daemon or privilege", 1, 1,
	  check_flags, .run = config_check_run },
	{ 0 },
};
