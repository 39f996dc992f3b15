// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/overlay_follow.h"

#include <stdlib.h>
#include <string.h>

#include "config/lineage.h"

static bool services_share_backends(const struct service *a, const struct service *b)
{
	array_for_each(backend, &a->backends)
		if (service_find(b, &backend->key))
			return true;
	return !a->backends.count && !b->backends.count;
}

static bool service_goes_on(const struct lineage *lineage, const char *name)
{
	struct lineage successors = lineage_from(lineage, name);

	array_for_each(descent, &successors)
		if (!strcmp(descent->to, name))
			return true;
	return false;
}

/* Its backends go on under its name, and its ports to services with none of them. */
static bool service_leaves_ports(const struct lineage *lineage, const struct service *old,
				 const struct config *file)
{
	const struct service *namesake = config_find(file, old->name);
	struct lineage successors = lineage_from(lineage, old->name);

	array_for_each(descent, &successors)
		if (services_share_backends(old, config_find(file, descent->to)))
			return false;
	return namesake && services_share_backends(old, namesake);
}

static bool entry_stays(const struct lineage *lineage, const char *name,
			const struct config *old_file, const struct config *file)
{
	const struct service *old = config_find(old_file, name);

	return !old || service_goes_on(lineage, name) || service_leaves_ports(lineage, old, file);
}

/* What the merged service's entry is made from. */
struct merge {
	const json_t *overlay;
	struct lineage parts; /* from the merged service */
	json_t *warnings;
};

/* Whether each part's entry has that value, under `key` or under "backends" and `key`. */
static bool merge_agrees(const struct merge *merge, bool of_backend, const char *key,
			 const json_t *value)
{
	array_for_each(part, &merge->parts) {
		const json_t *entry = json_object_get(merge->overlay, part->to);

		if (of_backend)
			entry = json_object_get(entry, "backends");
		if (!json_equal(key ? json_object_get(entry, key) : entry, value))
			return false;
	}
	return true;
}

static void merge_warn(const struct merge *merge, const char *part, const char *what,
		       const char *which)
{
	json_array_append_new(merge->warnings,
			      json_sprintf("%s: what a command did to %s%s of %s no longer holds",
					   merge->parts.items->from, what, which, part));
}

/* More backends harm no part, but fewer might, and so might another's settings. */
static json_t *merge_filter(const struct merge *merge, const char *part, const json_t *entry)
{
	json_t *kept = json_deep_copy(entry);
	json_t *backends = json_object_get(kept, "backends");
	const char *key;
	json_t *value;
	void *next;

	json_object_foreach_safe(backends, next, key, value)
	{
		if (json_object_get(value, "source") || merge_agrees(merge, true, key, value))
			continue;
		merge_warn(merge, part, "backend ", key);
		json_object_del(backends, key);
	}
	json_object_foreach_safe(kept, next, key, value)
	{
		if (value == backends || merge_agrees(merge, false, key, value))
			continue;
		merge_warn(merge, part, "the setting ", key);
		json_object_del(kept, key);
	}
	if (json_is_object(kept) || merge_agrees(merge, false, NULL, kept))
		return kept;
	merge_warn(merge, part, "the whole", "");
	return NULL;
}

/* Takes over `entry`, which may be null. What is there already wins. */
static void entry_add(json_t *followed, const char *name, json_t *entry)
{
	json_t *present = json_object_get(followed, name);

	if (json_is_object(present) && json_is_object(entry))
		json_object_update_recursive(entry, present);
	if (entry && (!present || json_is_object(entry)))
		json_object_set(followed, name, entry);
	json_decref(entry);
}

/* Of an entry, what says who may connect; or null. */
static json_t *entry_access(const json_t *entry)
{
	json_t *access = json_pack("{sO* sO*}", "allow", json_object_get(entry, "allow"), "deny",
				   json_object_get(entry, "deny"));

	if (json_object_size(access))
		return access;
	json_decref(access);
	return NULL;
}

json_t *overlay_follow(const json_t *overlay, const struct config *old_file,
		       const struct config *file, json_t *warnings)
{
	struct lineage lineage = lineage_find(old_file, file);
	struct lineage backwards = lineage_find(file, old_file);
	json_t *followed = json_object();
	const char *name;
	json_t *entry;

	json_object_foreach((json_t *)overlay, name, entry)
		if (entry_stays(&lineage, name, old_file, file))
			json_object_set(followed, name, entry);
	array_for_each(descent, &lineage) {
		struct merge merge = { overlay, lineage_from(&backwards, descent->to), warnings };
		const struct service *old = config_find(old_file, descent->from);
		bool whole = lineage_from(&lineage, descent->from).count == 1;
		bool follows;

		entry = json_object_get(overlay, descent->from);
		if (!entry || service_goes_on(&lineage, descent->to))
			continue;
		follows = !service_leaves_ports(&lineage, old, file) &&
			  (services_share_backends(old, config_find(file, descent->to)) ||
			   (whole && !json_is_null(entry)));
		/* Ports that go to other backends still keep out whom a command has kept out. */
		entry = follows ? json_incref(entry) : entry_access(entry);
		if (entry)
			entry_add(followed, descent->to,
				  merge.parts.count > 1 ? merge_filter(&merge, descent->from, entry)
							: json_deep_copy(entry));
		json_decref(entry);
	}
	free(backwards.items);
	free(lineage.items);
	return followed;
}
