// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Edits that say what is wanted, whatever there is now. */
#include "state/edit.h"

#include <string.h>

#include "config/json.h"
#include "config/service_check.h"

#define CONFIG_VALUES_MAX 1000000
#define REMEDY "add ?allow_empty=true"

/* What GET tells beside the settings. */
static const char *const service_facts[] = { "name",	   "fingerprint", "shortage",
					     "handshakes", "sources",	  NULL };

static bool member_is(const json_t *object, const char *key, const char *text)
{
	return !strcmp(json_string_value(json_object_get(object, key)) ?: "", text);
}

/* In what GET gives, `state` tells how a backend is, and only a new `draining` is a wish. */
static json_t *backend_wish(const json_t *item, const struct pool *pool)
{
	const char *address = json_string_value(json_object_get(item, "address"));
	const struct backend_state *present = NULL;
	bool draining = member_is(item, "state", "draining");
	json_t *wish = json_pack("{sO?}", "address", json_object_get(item, "address"));
	struct hb_backend_key key;
	struct error later;

	if (pool && address && !backend_key_parse(address, BACKEND_PORT_ALLOWED, &key, &later))
		present = pool_find(pool, &key);
	if (present && present->status == BACKEND_DRAINING)
		draining &= present->config.draining;
	for (const struct setting *setting = backend_settings; setting->key; setting++)
		json_object_set(wish, setting->key, json_object_get(item, setting->key));
	json_object_set_new(wish, "state", json_string(draining ? "draining" : "up"));
	return wish;
}

static json_t *backends_wish(json_t *list, const struct pool *pool)
{
	json_t *wish;
	json_t *item;
	size_t i;

	if (!json_is_array(list))
		return json_incref(list);
	wish = json_array();
	json_array_foreach(list, i, item) {
		if (!json_object_get(item, "share"))
			json_array_append(wish, item);
		else if (!member_is(item, "state", "removing"))
			json_array_append_new(wish, backend_wish(item, pool));
	}
	return wish;
}

/* The settings without what GET adds to them. The caller frees the result. */
static json_t *service_wish(const json_t *body, const struct service *present,
			    const struct pool *pool)
{
	json_t *wish = json_deep_copy(body);
	json_t *check = json_object_get(wish, "check");

	/* GET names the type that `auto` stands for. */
	if (present && present->check.type == CHECK_AUTO && json_object_get(wish, "fingerprint") &&
	    member_is(check, "type", check_type_names[check_resolve(present).type]))
		json_object_del(check, "type");
	for (const char *const *key = service_facts; *key; key++)
		json_object_del(wish, *key);
	if (json_object_get(wish, "backends"))
		json_object_set_new(wish, "backends",
				    backends_wish(json_object_get(wish, "backends"), pool));
	return wish;
}

static int service_put(struct edit *edit, const char *name, const json_t *body)
{
	struct config *running = &edit->model->running;
	json_t *wish =
		service_wish(body, config_find(running, name), model_pool(edit->model, name));
	struct service *service = config_add(running, name, edit->err);
	int result = -1;

	if (service) {
		settings_init(service_settings, service);
		if (json_object_get(wish, "backends"))
			service->backends.count = 0;
		result = service_read(service, wish, BACKEND_FROM_COMMAND,
				      &(struct config_error){ .err = edit->err });
	}
	json_decref(wish);
	return result;
}

int edit_put_service(struct edit *edit)
{
	const json_t *body = json_object_get(edit->request, "settings");
	const char *name = edit_text(edit, "service");
	const struct service *service = config_find(&edit->model->running, name);
	bool had_backends = service && service->backends.count;

	if (service_put(edit, name, body))
		return -1;
	if (had_backends && !config_find(&edit->model->running, name)->backends.count &&
	    !edit_flag(edit, "allow_empty"))
		return error_set(edit->err,
				 "service \"%s\" would be left with no backends; " REMEDY
				 " if that is meant",
				 name);
	return 0;
}

static int config_put(struct edit *edit, const json_t *body, const struct config *before)
{
	struct config *running = &edit->model->running;

	if (config_read(running, body, &(struct config_error){ .err = edit->err }))
		return -1;
	if (!running->interfaces.count) {
		running->interfaces = before->interfaces;
		array_unshare(&running->interfaces);
	}
	array_for_each(service, &running->services)
		array_for_each(backend, &service->backends)
			backend->source = BACKEND_FROM_COMMAND;
	return edit_refuse_emptying(edit, before, REMEDY);
}

int edit_put_config(struct edit *edit)
{
	const json_t *text = json_object_get(edit->request, "text");
	struct config before = edit->model->running;
	json_t *body;
	int result;

	if (json_parse(json_string_value(text), json_string_length(text), CONFIG_VALUES_MAX, &body,
		       edit->err))
		return -1;
	config_init(&edit->model->running);
	result = config_put(edit, body, &before);
	config_free(&before);
	json_decref(body);
	return result;
}
