// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdio.h>
#include <stdlib.h>

#include "cli/client.h"
#include "cli/output.h"
#include "cli/receiver/hint.h"
#include "cli/status.h"
#include "cli/wait.h"
#include "config/backend_list.h"
#include "config/json.h"

/* Null under --all. */
static const char *call_service(const struct invocation *call)
{
	return flag_given(call, "all") ? NULL : call->operands.items[0];
}

static json_t *backends_send(struct invocation *call, const char *path, json_t *backends,
			     struct api_deadline *deadline)
{
	return client_call(
		call, (struct api_call){
			      "POST", path,
			      .body = json_pack("{ss* sb so sb sb}", "service", call_service(call),
						"all", flag_given(call, "all"), "backends",
						backends, "now", flag_given(call, "now"),
						"allow_empty", flag_given(call, "allow-empty")),
			      .deadline = deadline });
}

/* An operand may list several addresses, with commas between them. */
static void backends_append(json_t *backends, const char *operand, const struct invocation *call,
			    json_t *backup)
{
	char *copy = mem_format("%s", operand);
	char *rest = copy;

	for (const char *address; (address = text_next_item(&rest));)
		json_array_append_new(backends,
				      json_pack("{ss ss* ss* sO*}", "address", address, "weight",
						flag_text(call, "weight"), "server_id",
						flag_text(call, "server-id"), "backup", backup));
	free(copy);
}

/* The addresses, with the settings that flags give them; or null. */
static json_t *backends_listed(struct invocation *call)
{
	size_t first = !flag_given(call, "all");
	json_t *backends = call->operands.count > first ? json_array() : NULL;
	json_t *backup = flag_given(call, "backup") || flag_given(call, "primary")
				 ? json_boolean(flag_given(call, "backup"))
				 : NULL;

	if (flag_given(call, "backup") && flag_given(call, "primary")) {
		error_format(&call->err, "give --backup or --primary, not both");
		json_decref(backends);
		return NULL;
	}
	if (!backends)
		error_format(&call->err, "give a service, or --all, and at least one address");
	for (size_t i = first; i < call->operands.count; i++)
		backends_append(backends, call->operands.items[i], call, backup);
	return backends;
}

static enum exit_status backends_change(struct invocation *call, const char *path)
{
	json_t *backends = backends_listed(call);

	return backends ? client_show(call, backends_send(call, path, backends, NULL),
				      client_print_changes)
			: EXIT_MISUSE;
}

static enum exit_status backends_change_and_wait(struct invocation *call, const char *path,
						 enum awaited awaited)
{
	struct wait_limit limit;
	enum exit_status status;
	json_t *final = NULL;
	json_t *backends;
	json_t *reply;

	if (wait_begin(call, &limit))
		return EXIT_MISUSE;
	if (!flag_given(call, "wait"))
		return backends_change(call, path);
	backends = backends_listed(call);
	if (!backends)
		return EXIT_MISUSE;
	reply = backends_send(call, path, json_incref(backends), &limit.deadline);
	if (reply && !call->json)
		client_print_changes(reply);
	if (reply)
		status = wait_for_backends(call, awaited, call_service(call), backends, &limit,
					   &final);
	else
		status = limit.deadline.missed ? EXIT_TIMED_OUT : EXIT_FAILED;
	if (final && call->json) {
		json_object_set(reply, "backends", final);
		output_json(reply);
	} else if (status == EXIT_DONE) {
		puts(awaited == AWAIT_UP ? "up" : "drained");
	}
	json_decref(final);
	json_decref(reply);
	json_decref(backends);
	return status;
}

static enum exit_status backend_add_run(struct invocation *call)
{
	enum exit_status status = backends_change(call, "backends/add");

	if (status == EXIT_DONE && call_service(call))
		hint_receiver(call, call_service(call));
	return status;
}

static enum exit_status backend_set_run(struct invocation *call)
{
	if (flag_given(call, "weight") || flag_given(call, "server-id") ||
	    flag_given(call, "backup") || flag_given(call, "primary"))
		return backends_change(call, "backends/set");
	error_format(&call->err, "give --weight N, --backup, --primary or --server-id HEX");
	return EXIT_MISUSE;
}

static enum exit_status backend_drain_run(struct invocation *call)
{
	return backends_change_and_wait(call, "backends/drain", AWAIT_DRAINED);
}

static enum exit_status backend_enable_run(struct invocation *call)
{
	return backends_change_and_wait(call, "backends/enable", AWAIT_UP);
}

static enum exit_status backend_remove_run(struct invocation *call)
{
	return backends_change(call, "backends/remove");
}

static enum exit_status backend_replace_run(struct invocation *call)
{
	const char *path = flag_text(call, "file");
	struct service listed = { 0 };
	json_t *reply = NULL;
	struct buffer text;

	if (file_read(path, INPUT_MAX, &text, &call->err))
		return EXIT_FAILED;
	if (!backend_list_parse(&listed, path, &text, &call->err))
		reply = backends_send(call, "backends/replace", backends_write(&listed), NULL);
	free(listed.backends.items);
	free(text.data);
	return client_show(call, reply, client_print_changes);
}

static void print_backend_list(const json_t *backends)
{
	print_backends(backends, "", true);
}

static enum exit_status backend_list_run(struct invocation *call)
{
	json_t *query = json_pack("{ss*}", "service",
				  call->operands.count ? call->operands.items[0] : NULL);

	return client_show(
		call, client_call(call, (struct api_call){ "GET", "backends", .query = query }),
		print_backend_list);
}

#define ALL_FLAG "all", .help = "every service, in place of SERVICE"
#define TARGETS "SERVICE ADDRESS[:PORT]..."

static const struct flag setting_flags[] = {
	{ "weight", "N", .help = "0 to 65535; a new backend gets 100" },
	{ "backup", .help = "serve only when too few others are healthy" },
	{ "primary", .help = "stop being a backup" },
	{ "server-id", "HEX", .help = "under quic, the id that its connection ids have; or none" },
	{ ALL_FLAG },
	{ 0 },
};
static const struct flag drain_flags[] = {
	{ "wait", .help = "return once their flows have ended" },
	{ WAIT_TIMEOUT_FLAG },
	{ ALL_FLAG },
	{ 0 },
};
static const struct flag enable_flags[] = {
	{ "wait", .help = "return once they are up" },
	{ WAIT_TIMEOUT_FLAG },
	{ ALL_FLAG },
	{ 0 },
};
static const struct flag remove_flags[] = {
	{ "now", .help = "do not wait for its flows: they break" },
	{ ALL_FLAG },
	{ 0 },
};
static const struct flag replace_flags[] = {
	{ "file", "FILE",
	  "\"ADDRESS[:PORT] [WEIGHT]\" lines, or a YAML or JSON list; - is standard input",
	  .required = true },
	{ "allow-empty", .help = "accept a list with no backends" },
	{ 0 },
};

const struct command backend_commands[] = {
	{ "backend add", TARGETS, "Add backends", 1, OPERANDS_ANY, setting_flags,
	  .run = backend_add_run },
	{ "backend set", TARGETS, "Change backends' weights, roles or server ids", 1, OPERANDS_ANY,
	  setting_flags, .run = backend_set_run },
	{ "backend drain", TARGETS, "Give backends no new flows; those they have stay", 1,
	  OPERANDS_ANY, drain_flags, .run = backend_drain_run },
	{ "backend enable", TARGETS, "End a drain", 1, OPERANDS_ANY, enable_flags,
	  .run = backend_enable_run },
	{ "backend remove", TARGETS, "Remove backends; their flows stay until drain_timeout", 1,
	  OPERANDS_ANY, remove_flags, .run = backend_remove_run },
	{ "backend replace", "SERVICE --file FILE", "Replace all of a service's backends at once",
	  1, 1, replace_flags, .run = backend_replace_run },
	{ "backend list", "[SERVICE]", "List backends with their state, share and flows", 0, 1,
	  .run = backend_list_run },
	{ 0 },
};
