/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a command is. One table of them drives parsing and help. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "util/error.h"

enum exit_status {
	EXIT_DONE,
	EXIT_FAILED,
	EXIT_MISUSE,
	EXIT_TIMED_OUT,
};

struct flag {
	const char *name; /* without the dashes; null ends a list */
	const char *value; /* its placeholder in the help; null for a switch */
	const char *help;
	bool list; /* may be repeated, or given several values */
	bool required;
};

struct invocation {
	const char *socket;
	bool json;
	ARRAY(const char *) operands;
	json_t *flags; /* by name: true for a switch, a string, or an array of strings for a list */
	struct error err; /* printed by main, if set, when the command does not end in EXIT_DONE */
};

#define OPERANDS_ANY 1000000

struct command {
	const char *name; /* one word or two; null ends a list */
	const char *operands;
	const char *help;
	size_t min_operands;
	size_t max_operands;
	const struct flag *flags;
	bool takes_settings; /* every setting of a service is a flag too */
	enum exit_status (*run)(struct invocation *call);
};

extern const struct command status_commands[];
extern const struct command service_commands[];
extern const struct command backend_commands[];
extern const struct command block_commands[];
extern const struct command config_commands[];
extern const struct command inspect_commands[];
extern const struct command flows_commands[];
extern const struct command events_commands[];
extern const struct command simulate_commands[];
extern const struct command detach_commands[];
extern const struct command fleet_commands[];
extern const struct command top_commands[];
extern const struct command capture_commands[];
extern const struct command doctor_commands[];
extern const struct command receiver_commands[];

/* Appends each item of a text like "a, b". */
void list_add_each(json_t *list, const char *values);

static inline bool flag_given(const struct invocation *call, const char *name)
{
	return json_object_get(call->flags, name);
}

/* Null if it was not given. */
static inline const char *flag_text(const struct invocation *call, const char *name)
{
	return json_string_value(json_object_get(call->flags, name));
}
