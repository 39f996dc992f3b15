// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/serialize.h"

#include <string.h>

#include "config/overlay.h"

/* An item that names a backend in a service. */
static int item_load(json_t *item, const char **service, struct hb_backend_key *key,
		     json_int_t *since, struct error *err)
{
	const char *text;

	if (json_unpack(item, "{ss ss sI}", "service", service, "address", &text, "since", since) ||
	    strlen(*service) >= SERVICE_NAME_SIZE)
		return error_set(err, "a backend's entry is damaged");
	return backend_key_parse(text, BACKEND_PORT_ALLOWED, key, err);
}

static int backends_load(struct model *model, const json_t *state, struct error *err)
{
	struct hb_backend_key key;
	const char *service;
	json_int_t since;
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(state, "drains"), i, item) {
		if (item_load(item, &service, &key, &since, err))
			return -1;
		model_drain(model, service, &key, since);
	}
	/* First the configured backends, or they would all be taken for newcomers. */
	if (model_settle(model, err))
		return -1;
	json_array_foreach(json_object_get(state, "members"), i, item) {
		struct backend_state *backend;

		if (item_load(item, &service, &key, &since, err))
			return -1;
		backend = model_add_backend(model, service, &key);
		backend->since = since;
		backend->config.weight =
			json_integer_value(json_object_get(item, "weight")) & UINT16_MAX;
		backend->config.backup = json_is_true(json_object_get(item, "backup"));
		backend->remove_at = json_integer_value(json_object_get(item, "remove_at"));
		backend->removing = backend->remove_at;
		backend->handover = json_is_true(json_object_get(item, "relief"));
		backend->status = backend->removing ? BACKEND_REMOVING : backend->status;
	}
	return 0;
}

int state_decode(struct model *model, const json_t *state, struct error *err)
{
	const json_t *overlay = json_object_get(state, "overlay");

	if (!json_is_object(overlay) || !json_is_array(json_object_get(state, "members")) ||
	    !json_is_array(json_object_get(state, "drains")))
		return error_set(err, "it is damaged");
	model->withdrawn = json_is_true(json_object_get(state, "withdrawn"));
	if (overlay_apply(&model->running, overlay, err) || backends_load(model, state, err))
		return -1;
	return model_settle(model, err);
}

static json_t *interfaces_encode(const struct config *config)
{
	json_t *list = json_array();

	array_for_each(name, &config->interfaces)
		json_array_append_new(list, json_string(name->text));
	return list;
}

static json_t *item_encode(const char *service, const struct hb_backend_key *key, json_int_t since)
{
	return json_pack("{ss ss sI}", "service", service, "address", backend_key_text(key).text,
			 "since", since);
}

static json_t *drains_encode(const struct model *model)
{
	json_t *list = json_array();

	array_for_each(drain, &model->drains)
		json_array_append_new(list, item_encode(drain->service, &drain->key, drain->since));
	return list;
}

static json_t *backends_encode(const struct model *model)
{
	json_t *list = json_array();

	array_for_each(pool, &model->pools) {
		array_for_each(backend, &pool->backends) {
			json_t *item;

			if (!backend->removing && !backend->handover)
				continue;
			item = item_encode(pool->name, &backend->key, backend->since);
			json_object_update_new(
				item,
				json_pack("{si sb sI sb}", "weight", backend->config.weight,
					  "backup", backend->config.backup, "remove_at",
					  (json_int_t)(backend->removing ? backend->remove_at : 0),
					  "relief", backend->handover));
			json_array_append_new(list, item);
		}
	}
	return list;
}

json_t *state_encode(const struct model *model)
{
	return json_pack("{sb so so so so}", "withdrawn", model->withdrawn, "interfaces",
			 interfaces_encode(&model->running), "drains", drains_encode(model),
			 "overlay", overlay_between(&model->file->config, &model->running),
			 "members", backends_encode(model));
}
