// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Format 1 differs from format 2 in this:
 *
 *   - a backend that a command added has "added": true in the overlay, rather than a "source";
 *   - "transitions" are called "members", have no "source", and call a handover "relief";
 *   - those and the drains name their backend as "address".
 *
 * The words of format 2 are spelt out here, so that a later format cannot change the result.
 */
#include "state/migrate_v1.h"

static void member_rename(json_t *object, const char *from, const char *to)
{
	json_t *value = json_object_get(object, from);

	if (value) {
		json_object_set(object, to, value);
		json_object_del(object, from);
	}
}

static void overlay_migrate(json_t *overlay)
{
	const char *address;
	const char *name;
	json_t *backend;
	json_t *service;

	json_object_foreach(overlay, name, service) {
		json_t *backends = json_object_get(service, "backends");

		json_object_foreach(backends, address, backend) {
			if (json_is_true(json_object_get(backend, "added")))
				json_object_set_new(backend, "source", json_string("command"));
			json_object_del(backend, "added");
		}
	}
}

/*
 * Format 1 did not record where a backend that is being removed had come from. Unless the overlay
 * shows that a command added it or its service, it counts as the file's for the time it has left.
 */
static const char *transition_source(const json_t *overlay, const json_t *transition)
{
	const char *name = json_string_value(json_object_get(transition, "service"));
	const char *key = json_string_value(json_object_get(transition, "backend"));
	const json_t *service = json_object_get(overlay, name);
	const json_t *backend = json_object_get(json_object_get(service, "backends"), key);

	return json_is_true(json_object_get(service, "added")) || json_object_get(backend, "source")
		       ? "command"
		       : "file";
}

void migrate_v1(json_t *state)
{
	json_t *overlay = json_object_get(state, "overlay");
	json_t *item;
	size_t i;

	overlay_migrate(overlay);
	json_array_foreach(json_object_get(state, "drains"), i, item)
		member_rename(item, "address", "backend");
	member_rename(state, "members", "transitions");
	json_array_foreach(json_object_get(state, "transitions"), i, item) {
		member_rename(item, "address", "backend");
		member_rename(item, "relief", "handover");
		json_object_set_new(item, "source", json_string(transition_source(overlay, item)));
	}
	json_object_set_new(state, "format", json_integer(2));
}
