// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/diff.h"

#include <stdlib.h>
#include <string.h>

#include "config/lineage.h"

#define REMOVED "the file lists it, but a command has removed it, and that stays"

static char *setting_words(const struct setting *setting, const void *object)
{
	json_t *value;
	char *text;
	char *to;

	if (setting_bulk(setting, object))
		return mem_format("a list of %zu", setting_bulk(setting, object));
	value = setting_value(setting, object);
	to = text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
	/* Only free text needs its quotes. */
	for (const char *from = text; *from; from++)
		if (*from != '"' || setting->type->shape == SHAPE_TEXT)
			*to++ = *from;
	*to = '\0';
	json_decref(value);
	return text;
}

static void describe_settings(const struct setting *table, const void *before, const void *after,
			      const char *subject, json_t *lines)
{
	for (const struct setting *setting = table; setting->key; setting++) {
		char *from;
		char *to;

		if (setting_equal(setting, before, after))
			continue;
		if (setting->secret) {
			json_array_append_new(lines,
					      json_sprintf("%s%s changed", subject, setting->key));
			continue;
		}
		from = setting_words(setting, before);
		to = setting_words(setting, after);
		json_array_append_new(
			lines, json_sprintf("%s%s %s -> %s", subject, setting->key, from, to));
		free(from);
		free(to);
	}
}

static void describe_backends(const struct service *before, const struct service *after,
			      json_t *lines)
{
	char subject[192];

	array_for_each(backend, &before->backends)
		if (!service_find(after, &backend->key))
			json_array_append_new(lines,
					      json_sprintf("%s: backend %s removed", after->name,
							   backend_key_text(&backend->key).text));
	array_for_each(backend, &after->backends) {
		const struct backend_config *old = service_find(before, &backend->key);

		if (old && !memcmp(old, backend, sizeof(*old)))
			continue;
		snprintf(subject, sizeof(subject), "%s: backend %s ", after->name,
			 backend_key_text(&backend->key).text);
		if (old)
			describe_settings(backend_settings, old, backend, subject, lines);
		else
			json_array_append_new(lines,
					      json_sprintf("%sadded, weight %u%s%s", subject,
							   backend->weight,
							   backend->draining ? ", draining" : "",
							   backend->backup ? ", backup" : ""));
	}
}

void diff_describe_settings(const struct service *before, const struct service *after,
			    json_t *lines)
{
	char subject[SERVICE_NAME_SIZE + 2];

	snprintf(subject, sizeof(subject), "%s: ", after->name);
	describe_settings(service_settings, before, after, subject, lines);
}

void diff_describe_config(const struct config *before, const struct config *after, json_t *lines)
{
	describe_settings(config_settings, before, after, "", lines);
	array_for_each(service, &before->services)
		if (!config_find(after, service->name))
			json_array_append_new(lines,
					      json_sprintf("%s: service removed", service->name));
	array_for_each(service, &after->services) {
		const struct service *old = config_find(before, service->name);

		if (old)
			diff_describe_settings(old, service, lines);
		else
			json_array_append_new(lines,
					      json_sprintf("%s: service added", service->name));
		describe_backends(old ?: service_defaults(), service, lines);
	}
}

/* `old` is the object in the file before, or null. */
static void describe_hidden(const struct setting *table, const void *old, const void *filed,
			    const void *running, const char *subject, json_t *lines)
{
	for (const struct setting *setting = table; setting->key; setting++) {
		char *in_file;
		char *in_force;

		if (setting_equal(setting, filed, running) ||
		    (old && setting_equal(setting, old, filed)))
			continue;
		if (setting->secret) {
			json_array_append_new(lines,
					      json_sprintf("%sthe file gives %s, but a command "
							   "has set another, and that stays",
							   subject, setting->key));
			continue;
		}
		in_file = setting_words(setting, filed);
		in_force = setting_words(setting, running);
		json_array_append_new(lines,
				      json_sprintf("%sthe file gives %s as %s, but a command "
						   "has made it %s, and that stays",
						   subject, setting->key, in_file, in_force));
		free(in_file);
		free(in_force);
	}
}

static void describe_hidden_backends(const struct service *old, const struct service *filed,
				     const struct service *running, json_t *lines)
{
	array_for_each(backend, &filed->backends) {
		const struct backend_config *before = old ? service_find(old, &backend->key) : NULL;
		const struct backend_config *in_force = service_find(running, &backend->key);
		char *subject = mem_format("%s: backend %s: ", filed->name,
					   backend_key_text(&backend->key).text);

		if (in_force)
			describe_hidden(backend_settings, before, backend, in_force, subject,
					lines);
		else if (!before || memcmp(before, backend, sizeof(*before)) != 0)
			json_array_append_new(lines, json_sprintf("%s" REMOVED, subject));
		free(subject);
	}
}

void diff_describe_hidden(const struct config *old_file, const struct config *file,
			  const struct config *running, json_t *lines)
{
	struct lineage backwards = lineage_find(file, old_file);

	describe_hidden(config_settings, old_file, file, running, "", lines);
	array_for_each(service, &file->services) {
		struct lineage earlier = lineage_from(&backwards, service->name);
		const struct service *old = config_find(
			old_file, earlier.count == 1 ? earlier.items->to : service->name);
		const struct service *in_force = config_find(running, service->name);
		char *subject;

		if (old && !strcmp(old->name, service->name) && service_equal(old, service))
			continue;
		subject = mem_format("%s: ", service->name);
		if (in_force) {
			describe_hidden(service_settings, old, service, in_force, subject, lines);
			describe_hidden_backends(old, service, in_force, lines);
		} else {
			json_array_append_new(lines, json_sprintf("%s" REMOVED, subject));
		}
		free(subject);
	}
	free(backwards.items);
}
