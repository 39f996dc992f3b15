// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/config.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const char *const source_names[] = {
	[BACKEND_FROM_FILE] = "file", [BACKEND_FROM_COMMAND] = "command"
};

static struct service default_service;
static struct backend_config default_backend;
static pthread_once_t defaults_once = PTHREAD_ONCE_INIT;

static void defaults_init(void)
{
	settings_init(service_settings, &default_service);
	settings_init(backend_settings, &default_backend);
}

const struct service *service_defaults(void)
{
	pthread_once(&defaults_once, defaults_init);
	return &default_service;
}

const struct backend_config *backend_defaults(void)
{
	pthread_once(&defaults_once, defaults_init);
	return &default_backend;
}

void config_init(struct config *config)
{
	*config = (struct config){ 0 };
	settings_init(config_settings, config);
}

void config_copy(struct config *copy, const struct config *config)
{
	*copy = *config;
	settings_unshare(config_settings, copy);
	array_unshare(&copy->services);
	array_for_each(service, &copy->services) {
		settings_unshare(service_settings, service);
		array_unshare(&service->backends);
	}
}

static void service_free(struct service *service)
{
	settings_free(service_settings, service);
	free(service->backends.items);
}

void config_free(struct config *config)
{
	array_for_each(service, &config->services)
		service_free(service);
	free(config->services.items);
	settings_free(config_settings, config);
	*config = (struct config){ 0 };
}

bool config_uses_nat(const struct config *config)
{
	array_for_each(service, &config->services)
		if (hb_forward_is_nat(service->forward))
			return true;
	return false;
}

struct service *config_find(const struct config *config, const char *name)
{
	return array_search(&config->services, name, text_order);
}

struct service *config_require(const struct config *config, const char *name, struct error *err)
{
	struct service *found = config_find(config, name);
	struct suggestion suggestion = { .typed = name };

	if (found)
		return found;
	array_for_each(service, &config->services)
		suggestion_consider(&suggestion, service->name);
	error_format(err, "there is no service \"%.64s\"%s", name,
		     suggestion_text(&suggestion).text);
	return NULL;
}

bool service_name_is_valid(const char *name)
{
	for (const char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at) && (at == name || !strchr("._-", *at)))
			return false;
	return *name && strlen(name) < SERVICE_NAME_SIZE;
}

struct service *config_add(struct config *config, const char *name, struct error *err)
{
	struct service *service = config_find(config, name);

	if (service)
		return service;
	if (!service_name_is_valid(name)) {
		error_format(err,
			     "\"%.64s\" is not a service name: use up to %d ASCII letters, digits, "
			     "'.', '_' and '-', and begin with a letter or digit",
			     name, SERVICE_NAME_SIZE - 1);
		return NULL;
	}
	if (config->services.count == SERVICES_MAX) {
		error_format(err, "more than the limit of %d services", SERVICES_MAX);
		return NULL;
	}
	service = array_insert(&config->services, name, text_order);
	*service = *service_defaults();
	settings_unshare(service_settings, service);
	memcpy(service->name, name, strlen(name) + 1);
	return service;
}

void config_remove(struct config *config, struct service *service)
{
	service_free(service);
	array_remove(&config->services, service);
}

bool service_equal(const struct service *a, const struct service *b)
{
	for (const struct setting *setting = service_settings; setting->key; setting++)
		if (!setting_equal(setting, a, b))
			return false;
	for (size_t i = 0; i < a->backends.count && i < b->backends.count; i++) {
		struct backend_config backend = a->backends.items[i];

		backend.source = b->backends.items[i].source;
		if (memcmp(&backend, &b->backends.items[i], sizeof(backend)) != 0)
			return false;
	}
	return a->backends.count == b->backends.count;
}

bool service_has_vip(const struct service *service, const struct hb_addr *address)
{
	array_for_each(vip, &service->vips)
		if (addr_equal(vip, address))
			return true;
	return false;
}

bool service_has_host(const struct service *service, const struct hb_addr *address)
{
	array_for_each(backend, &service->backends)
		if (addr_equal(&backend->key.address, address))
			return true;
	return false;
}

struct backend_config *service_find(const struct service *service, const struct hb_backend_key *key)
{
	return backend_key_search(&service->backends, key, key);
}

struct backend_config *service_add(struct service *service, const struct hb_backend_key *key,
				   enum backend_source source, struct error *err)
{
	struct backend_config *backend = service_find(service, key);

	if (backend)
		return backend;
	if (service->backends.count == SERVICE_BACKENDS_MAX) {
		error_format(err, "more than the limit of %d backends in a service",
			     SERVICE_BACKENDS_MAX);
		return NULL;
	}
	backend = backend_key_insert(&service->backends, key, key);
	*backend = *backend_defaults();
	backend->key = *key;
	backend->source = source;
	return backend;
}

void service_remove(struct service *service, struct backend_config *backend)
{
	array_remove(&service->backends, backend);
}

const char *backend_source_name(enum backend_source source)
{
	return source_names[source];
}

int backend_source_parse(const char *text, enum backend_source *source, struct error *err)
{
	for (*source = 0; *source < ARRAY_SIZE(source_names); ++*source)
		if (!strcmp(text, source_names[*source]))
			return 0;
	return error_set(err, "\"%.64s\" is not a source of backends", text);
}
