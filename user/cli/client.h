/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Calls to the daemon's API. */
#pragma once

#include <stdint.h>

#include "cli/command.h"
#include "util/file.h"

/* The time that a call has, and what became of it if the daemon did not answer in that time. */
struct api_deadline {
	int64_t at_ms; /* by clock_ms() */
	bool missed;
	bool sent; /* the daemon may have the request */
};

struct api_call {
	const char *method;
	const char *path; /* under /v1/ */
	const char *service; /* stands for the `*` in the path */
	json_t *query; /* strings by name; the call takes it over, like `body` */
	json_t *body;
	const struct buffer *raw; /* in place of `body` */
	/*
	 * If it is given and no daemon listens, this is set. Otherwise one that is starting is
	 * awaited.
	 */
	bool *absent;
	struct api_deadline *deadline; /* if null, the call has five minutes */
};

#define FORCE_FLAG "force", .help = "also if open flows break, as between direct return and NAT"

/* The reply, or null with the cause in `call->err`. */
json_t *client_call(struct invocation *call, struct api_call api);
/* The query of a command that has FORCE_FLAG. */
json_t *client_force_query(const struct invocation *call);

/* Prints the reply as JSON or with `print`, and frees it. A null reply is a failure. */
enum exit_status client_show(struct invocation *call, json_t *reply,
			     void (*print)(const json_t *reply));
/* For a reply to a change. */
void client_print_changes(const json_t *reply);
