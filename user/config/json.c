// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/json.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "config/single_primary.h"
#include "config/validate.h"

/* YAML's ways to write "nothing here". */
static bool is_nothing(const json_t *value)
{
	const char *text = json_string_value(value);

	return !value || json_is_null(value) ||
	       (text && (!*text || !strcmp(text, "~") || !strcasecmp(text, "null")));
}

static int backend_read_port(const json_t *value, struct hb_backend_key *key,
			     struct config_error *error)
{
	static const struct setting port_setting[] = {
		{ "port", .type = &value_number, .min = 1, .max = UINT16_MAX },
		{ 0 },
	};
	json_t *values = json_pack("{sO}", "port", value);
	uint32_t port = 0;
	int result = settings_read(port_setting, &port, values, NULL, error);

	json_decref(values);
	if (!result && key->port && key->port != port)
		return config_error_set(error, value,
					"backend %s is also given the port %u; give only one",
					backend_key_text(key).text, port);
	key->port = port;
	return result;
}

int backend_read_key(const json_t *item, struct hb_backend_key *key, struct config_error *error)
{
	const json_t *text = json_is_object(item) ? json_object_get(item, "address") : item;
	const json_t *port = json_object_get(item, "port");
	struct backend_config scratch = *backend_defaults();

	/* A misspelt "address" is better reported as that. */
	if (!text && backend_read(&scratch, item, error))
		return -1;
	if (!json_is_string(text))
		return config_error_set(error, text ?: item,
					"a backend is an address, or {address: ..., weight: ...}");
	config_error_at_value(error, text);
	if (backend_key_parse(json_string_value(text), key, error->err))
		return -1;
	return is_nothing(port) ? 0 : backend_read_port(port, key, error);
}

int backend_read(struct backend_config *backend, const json_t *item, struct config_error *error)
{
	static const char *const others[] = { "address", "port", NULL };

	return json_is_object(item) ? settings_read(backend_settings, backend, item, others, error)
				    : 0;
}

static int backends_read_item(struct service *service, const json_t *item,
			      enum backend_source source, json_t *seen, struct config_error *error)
{
	struct backend_config *backend;
	struct hb_backend_key key;

	if (backend_read_key(item, &key, error))
		return -1;
	if (json_object_get(seen, backend_key_text(&key).text))
		return error_set(error->err, "backend %s is listed twice",
				 backend_key_text(&key).text);
	json_object_set_new(seen, backend_key_text(&key).text, json_true());
	backend = service_add(service, &key, source, error->err);
	return backend ? backend_read(backend, item, error) : -1;
}

/* A text may list several addresses, with commas between them. */
static int backends_read_items(struct service *service, const json_t *item,
			       enum backend_source source, json_t *seen, struct config_error *error)
{
	char *copy;
	char *rest;
	int result = 0;

	if (!json_is_string(item))
		return backends_read_item(service, item, source, seen, error);
	rest = copy = mem_format("%s", json_string_value(item));
	for (const char *text; !result && (text = text_next_item(&rest));) {
		json_t *address = json_string_nocheck(text);

		result = backends_read_item(service, address, source, seen, error);
		json_decref(address);
	}
	config_error_at_value(error, item);
	free(copy);
	return result;
}

int backends_read(struct service *service, const json_t *list, enum backend_source source,
		  struct config_error *error)
{
	size_t count = json_is_array(list) ? json_array_size(list) : !is_nothing(list);
	json_t *seen = json_object();
	int result = 0;

	for (size_t i = 0; i < count && !result; i++)
		result = backends_read_items(service,
					     json_is_array(list) ? json_array_get(list, i) : list,
					     source, seen, error);
	json_decref(seen);
	return result;
}

int service_read(struct service *service, const json_t *values, enum backend_source source,
		 struct config_error *error)
{
	static const char *const others[] = { "backends", NULL };

	if (settings_read(service_settings, service, values, others, error) ||
	    backends_read(service, json_object_get(values, "backends"), source, error))
		return error_prefix(error->err, "service \"%s\"", service->name);
	if (service->second_chance && service->method.algorithm == TABLE_MAGLEV &&
	    !json_object_get(values, "algorithm"))
		service->method.algorithm = TABLE_RENDEZVOUS;
	single_primary_imply(service, values);
	return 0;
}

int config_read(struct config *config, const json_t *root, struct config_error *error)
{
	static const char *const others[] = { "services", NULL };
	json_t *services = json_object_get(root, "services");
	const char *name;
	json_t *values;

	if (!root)
		return error_set(error->err, "the file is empty");
	if (settings_read(config_settings, config, root, others, error))
		return -1;
	if (!is_nothing(services) && !json_is_object(services))
		return config_error_set(
			error, services,
			"services: expected names, each with its settings below it, and "
			"not a list");
	json_object_foreach(services, name, values) {
		struct service *service = config_add(config, name, error->err);

		config_error_at_key(error, values);
		if (!service || service_read(service, values, BACKEND_FROM_FILE, error))
			return -1;
	}
	return 0;
}

/* Finds the node of the setting that validation has refused. */
static void config_error_find_node(struct config_error *error, const json_t *root)
{
	const json_t *object =
		error->service ? json_object_get(json_object_get(root, "services"), error->service)
			       : root;

	config_error_at_key(error, json_object_get(object, error->setting) ?: object);
}

/* Whether the text begins with that key, and goes on with what may be its value. */
static bool begins_with_value_of(const char *text, const char *word)
{
	unsigned char next;

	if (strncasecmp(text, word, strlen(word)) != 0)
		return false;
	next = text[strlen(word)];
	/* Unlike "hash_key", an everyday word such as "send" may be a part of a name. */
	return next && next != '"' &&
	       (strchr(word, '_') || !(isalnum(next) || strchr("._-", next)));
}

/* A typing mistake can make a secret part of some other text, which a message quotes. */
static void error_hide_secrets(struct error *err)
{
	static const struct setting *const tables[] = { config_settings, service_settings };
	bool quoted = false;

	for (char *at = err->text; *at; at++) {
		quoted ^= *at == '"';
		for (size_t i = 0; quoted && i < ARRAY_SIZE(tables); i++) {
			for (const struct setting *setting = tables[i]; setting->key; setting++) {
				const char *dot = strchr(setting->key, '.');
				const char *word = dot ? dot + 1 : setting->key;

				if (!setting->secret || !begins_with_value_of(at, word))
					continue;
				snprintf(at, sizeof(err->text) - (at - err->text),
					 "%s...\": write \"%s: TEXT\" on a line of its own", word,
					 word);
				return;
			}
		}
	}
}

int config_parse(struct config *config, const char *name, const struct buffer *text,
		 struct error *err)
{
	struct config_error error = { .err = err };
	struct document document;
	int result = document_parse(&document, name, text, err);

	if (!result && config_read(config, document.root, &error)) {
		result = document_locate(&document, &error);
	} else if (!result && config_validate(config, &error)) {
		config_error_find_node(&error, document.root);
		result = document_locate(&document, &error);
	}
	if (result)
		error_hide_secrets(err);
	document_free(&document);
	return result;
}

int config_load(struct config *config, const char *path, struct error *err)
{
	struct buffer text;
	int result;

	config_init(config);
	if (file_read(path, INPUT_MAX, &text, err))
		return -1;
	result = config_parse(config, path, &text, err);
	free(text.data);
	return result;
}

int config_use_interfaces(struct config *config, const char *path, const json_t *names,
			  struct error *err)
{
	struct config_error error = { .err = err };

	if (json_array_size(names)) {
		json_t *values = json_pack("{sO}", "interfaces", names);
		int result = settings_read(config_settings, config, values, NULL, &error);

		json_decref(values);
		return result ?: config_validate(config, &error);
	}
	if (config->interfaces.count)
		return 0;
	if (path)
		return error_set(err,
				 "%s:1:1: \"interfaces\" is required, unless --interface is given",
				 path);
	return error_set(err, "no interface: pass --interface DEV, or list \"interfaces\" in a "
			      "configuration file");
}

static json_t *backend_write(const struct backend_config *backend)
{
	const struct hb_backend_key *key = &backend->key;
	json_t *item = json_pack("{ss so*}", "address", addr_text(&key->address).text, "port",
				 key->port ? json_integer(key->port) : NULL);
	size_t key_size = json_object_size(item);

	settings_write(backend_settings, backend, backend_defaults(), item);
	if (json_object_size(item) > key_size)
		return item;
	json_decref(item);
	return json_string(backend_key_text(key).text);
}

json_t *backends_write(const struct service *service)
{
	json_t *list = json_array();

	array_for_each(backend, &service->backends)
		json_array_append_new(list, backend_write(backend));
	return list;
}

json_t *service_write(const struct service *service)
{
	json_t *values = json_object();

	settings_write(service_settings, service, service_defaults(), values);
	json_object_set_new(values, "backends", backends_write(service));
	return values;
}

json_t *config_write(const struct config *config)
{
	json_t *services = json_object();
	json_t *root = json_object();
	struct config defaults;

	config_init(&defaults);
	settings_write(config_settings, config, &defaults, root);
	config_free(&defaults);
	array_for_each(service, &config->services)
		json_object_set_new(services, service->name, service_write(service));
	json_object_set_new(root, "services", services);
	return root;
}

const char *json_error_hide_text(json_error_t *syntax)
{
	char *quote = strstr(syntax->text, " near '");

	if (quote)
		*quote = '\0';
	return syntax->text;
}

int json_parse(const char *text, size_t size, size_t values_max, json_t **value, struct error *err)
{
	json_error_t syntax;
	size_t values = 0;

	/* A little more than their number. They take far more memory than their text. */
	for (const char *at = text, *last = text; at < text + size; at++) {
		values += *at == ',';
		values += *at == '[' || *at == '{' || (*at == ':' && *last == '"')
				  ? ITEMS_PER_VALUE - 1
				  : 0;
		last = isspace((unsigned char)*at) ? last : at;
	}
	if (values > ITEMS_PER_VALUE * values_max)
		return error_set(err, "the body has more than the limit of %zu values", values_max);
	*value = json_loadb(text, size, JSON_REJECT_DUPLICATES, &syntax);
	return *value ? 0
		      : error_set(err, "the body is not JSON: line %d, column %d: %s", syntax.line,
				  syntax.column, json_error_hide_text(&syntax));
}
