// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/wait_scope.h"

#include <stdlib.h>
#include <string.h>

#include "cli/output.h"
#include "config/json.h"

#define NAMED_ADDRESSES_MAX 100

/* The daemon has accepted or written the item, so it is well formed. */
static struct hb_backend_key item_key(const json_t *item)
{
	struct hb_backend_key key = { 0 };
	struct error ignored;

	(void)backend_read_key(item, &key, &(struct config_error){ .err = &ignored });
	return key;
}

static bool is_listed(const json_t *names, const json_t *backend)
{
	struct hb_backend_key key = item_key(backend);
	const json_t *item;
	size_t i;

	json_array_foreach(names, i, item) {
		struct hb_backend_key name = item_key(item);

		if (backend_key_names(&name, &key))
			return true;
	}
	return false;
}

/* For the query, so that the daemon need not describe all the others; null if it would be long. */
static json_t *addresses_join(const json_t *addresses)
{
	char *text = mem_format("%s", "");
	json_t *joined = NULL;

	for (size_t i = 0; i < json_array_size(addresses) && i < NAMED_ADDRESSES_MAX; i++) {
		char *before = text;

		text = mem_format("%s%s%s", before, i ? "," : "",
				  field_text(json_array_get(addresses, i), "address"));
		free(before);
	}
	if (json_array_size(addresses) <= NAMED_ADDRESSES_MAX)
		joined = json_string(text);
	free(text);
	return joined;
}

static char *backend_name(const json_t *backend)
{
	return mem_format("%s %s", field_text(backend, "service"), field_backend(backend).text);
}

static void scope_note_first(struct wait_scope *scope, const json_t *backends)
{
	json_t *backend;
	size_t i;

	scope->unrelated = json_object();
	json_array_foreach(backends, i, backend) {
		char *name = backend_name(backend);

		json_object_set(scope->unrelated, name, backend);
		free(name);
	}
}

static int64_t inherited_at(const json_t *backend)
{
	return field_number(backend, "inherited_at_ms");
}

static bool has_state(const json_t *backend, const char *state)
{
	return !strcmp(field_text(backend, "state"), state);
}

/* It is on its way out, and has appeared or taken over flows since the command began. */
static bool backend_inherits(struct wait_scope *scope, const json_t *backend)
{
	char *name = backend_name(backend);
	int64_t at = inherited_at(backend);
	bool related;

	/* The daemon forgets that time when it restarts, and the wall clock may step back. */
	if (at > scope->began_ms ||
	    (at && at != inherited_at(json_object_get(scope->unrelated, name))))
		json_object_del(scope->unrelated, name);
	related = !json_object_get(scope->unrelated, name);
	free(name);
	return related && (has_state(backend, "draining") || has_state(backend, "removing"));
}

static bool scope_has(struct wait_scope *scope, const json_t *backend)
{
	if (!is_listed(scope->addresses, backend))
		return false;
	return !scope->service || !strcmp(field_text(backend, "service"), scope->service) ||
	       (scope->follows_drains && backend_inherits(scope, backend));
}

json_t *wait_scope_fetch(struct invocation *call, struct wait_scope *scope,
			 struct api_deadline *deadline)
{
	json_t *query = json_pack("{so*}", "address", addresses_join(scope->addresses));
	json_t *all = client_call(
		call, (struct api_call){ "GET", "backends", .query = query, .deadline = deadline });
	json_t *chosen = all ? json_array() : NULL;
	json_t *backend;
	size_t i;

	if (all && !scope->unrelated)
		scope_note_first(scope, all);
	json_array_foreach(all, i, backend)
		if (scope_has(scope, backend))
			json_array_append(chosen, backend);
	json_decref(all);
	return chosen;
}
