/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The changes that can be asked for. Each works on a copy of the model, and may leave it broken. */
#pragma once

#include "state/model.h"

/* For a change that is refused unless its request has "force". */
#define FORCE_REMEDY "break them with --force (?force=true in the API)"

struct edit {
	struct model *model;
	const struct file_options *options;
	const json_t *request;
	const void *payload;
	json_t *changes; /* lines for what the configuration does not show, such as drains */
	json_t *warnings;
	struct error *err;
	bool is_stale; /* why it failed: the request's "if_match" or "if_none_match" */
};

typedef int (*edit_function)(struct edit *edit);

/*
 * Gives a settled copy of `before` with the edit made, as `edit->model` too; or null. It adds the
 * lines that describe the change.
 */
struct model *edit_run(edit_function function, struct edit *edit, const struct model *before);
/* Refuses to take all services, or all of one's backends, unless the request has "allow_empty". */
int edit_refuse_emptying(struct edit *edit, const struct config *before, const char *remedy);

/* {"service", "settings"} */
int edit_service_add(struct edit *edit);
int edit_service_set(struct edit *edit);
int edit_service_remove(struct edit *edit);

/* These make it so: {"service", "settings", "allow_empty"}, and {"text", "allow_empty"}. */
int edit_put_service(struct edit *edit);
int edit_put_config(struct edit *edit);

/* {"service" or "all", "backends", "now", "allow_empty"} */
int edit_backends_add(struct edit *edit);
int edit_backends_set(struct edit *edit);
int edit_backends_drain(struct edit *edit);
int edit_backends_enable(struct edit *edit);
int edit_backends_remove(struct edit *edit);
int edit_backends_replace(struct edit *edit);
/* [[service, backend], ...]: moves these removals on by one step. */
int edit_backends_finish(struct edit *edit);

/* {"allow_empty"}, and {"name", "text"} to use that in place of the file. */
int edit_reload(struct edit *edit);
/* At start: keeps the last good file, under the present command line. */
int edit_resume(struct edit *edit);
int edit_reset(struct edit *edit);

/* {"prefixes", "for"}, and {"prefixes"} */
int edit_block(struct edit *edit);
int edit_unblock(struct edit *edit);
/* The payload is the blocks that peers have told of. It takes those that there is room for. */
int edit_merge_blocks(struct edit *edit);

int edit_withdraw(struct edit *edit);
int edit_announce(struct edit *edit);

static inline const char *edit_text(const struct edit *edit, const char *key)
{
	return json_string_value(json_object_get(edit->request, key));
}

static inline bool edit_flag(const struct edit *edit, const char *key)
{
	return json_is_true(json_object_get(edit->request, key));
}
