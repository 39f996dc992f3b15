// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/overlay.h"

#include <stdlib.h>

void overlay_settle_sources(const struct config *file, struct config *running)
{
	array_for_each(service, &running->services) {
		const struct service *base = config_find(file, service->name);

		array_for_each(backend, &service->backends)
			if (backend->source == BACKEND_FROM_COMMAND && base &&
			    service_find(base, &backend->key))
				backend->source = BACKEND_FROM_FILE;
	}
}

/* Only a command's backends are added by the overlay. Any other source lists its own again. */
static json_t *backend_entry(const struct service *base, const struct backend_config *backend)
{
	bool added = backend->source == BACKEND_FROM_COMMAND;
	const struct backend_config *listed = added ? NULL : service_find(base, &backend->key);
	json_t *entry = added ? json_pack("{ss}", "source", backend_source_name(backend->source))
			      : json_object();

	settings_write(backend_settings, backend, listed ?: backend_defaults(), entry);
	return entry;
}

static void set_unless_empty(json_t *object, const char *key, json_t *entry)
{
	if (json_object_size(entry))
		json_object_set(object, key, entry);
	json_decref(entry);
}

static json_t *backends_between(const struct service *base, const struct service *service)
{
	json_t *entries = json_object();

	array_for_each(backend, &base->backends)
		if (!service_find(service, &backend->key))
			json_object_set_new(entries, backend_key_text(&backend->key).text,
					    json_null());
	array_for_each(backend, &service->backends)
		set_unless_empty(entries, backend_key_text(&backend->key).text,
				 backend_entry(base, backend));
	return entries;
}

json_t *overlay_between(const struct config *file, const struct config *running)
{
	json_t *overlay = json_object();

	array_for_each(service, &file->services)
		if (!config_find(running, service->name))
			json_object_set_new(overlay, service->name, json_null());
	array_for_each(service, &running->services) {
		const struct service *base = config_find(file, service->name);
		json_t *entry = base ? json_object() : json_pack("{sb}", "added", true);

		settings_write(service_settings, service, base ?: service_defaults(), entry);
		set_unless_empty(entry, "backends",
				 backends_between(base ?: service_defaults(), service));
		set_unless_empty(overlay, service->name, entry);
	}
	return overlay;
}

static int backend_apply(struct service *service, const char *text, const json_t *entry,
			 struct config_error *error)
{
	static const char *const others[] = { "source", NULL };
	const json_t *added_by = json_object_get(entry, "source");
	struct backend_config *backend;
	enum backend_source source;
	struct hb_backend_key key;

	if (backend_key_parse(text, &key, error->err) ||
	    (added_by &&
	     backend_source_parse(json_string_value(added_by) ?: "", &source, error->err)))
		return -1;
	if (added_by && source != BACKEND_FROM_COMMAND)
		return error_set(error->err, "backend %s: only a command can add one here", text);
	backend = added_by ? service_add(service, &key, source, error->err)
			   : service_find(service, &key);
	if (!backend)
		return added_by ? -1 : 0;
	if (!json_is_null(entry))
		return settings_read(backend_settings, backend, entry, others, error);
	service_remove(service, backend);
	return 0;
}

static int service_apply(struct config *config, const char *name, const json_t *entry,
			 struct config_error *error)
{
	static const char *const others[] = { "added", "backends", NULL };
	bool added = json_is_true(json_object_get(entry, "added"));
	struct service *service =
		added ? config_add(config, name, error->err) : config_find(config, name);
	const char *key;
	json_t *backend;

	if (!service)
		return added ? -1 : 0;
	if (json_is_null(entry)) {
		config_remove(config, service);
		return 0;
	}
	json_object_foreach(json_object_get(entry, "backends"), key, backend)
		if (backend_apply(service, key, backend, error))
			return -1;
	return settings_read(service_settings, service, entry, others, error);
}

int overlay_apply(struct config *config, const json_t *overlay, struct error *err)
{
	struct config_error error = { .err = err };
	const char *name;
	json_t *entry;

	json_object_foreach((json_t *)overlay, name, entry)
		if (service_apply(config, name, entry, &error))
			return error_prefix(err, "service \"%s\"", name);
	return 0;
}

json_t *overlay_globals_between(const struct config *file, const struct config *running)
{
	json_t *globals = json_object();

	settings_write(config_settings, running, file, globals);
	return globals;
}

int overlay_apply_globals(struct config *config, const json_t *globals, struct error *err)
{
	return globals ? settings_read(config_settings, config, globals, NULL,
				       &(struct config_error){ .err = err })
		       : 0;
}
