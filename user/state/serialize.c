// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/serialize.h"

#include <stdlib.h>
#include <string.h>

#include "config/overlay.h"
#include "util/clock.h"

/* What drains and transitions both begin with. */
struct stored_entry {
	const char *service;
	struct hb_backend_key key;
	json_int_t since;
};

static int entry_read(json_t *item, struct stored_entry *entry, struct error *err)
{
	const char *backend;

	if (json_unpack(item, "{ss ss sI}", "service", &entry->service, "backend", &backend,
			"since", &entry->since) ||
	    strlen(entry->service) >= SERVICE_NAME_SIZE)
		return error_set(err, "a backend's entry is damaged");
	return backend_key_parse(backend, &entry->key, err);
}

static int drains_read(struct model *model, const json_t *list, struct error *err)
{
	struct stored_entry entry;
	json_t *item;
	size_t i;

	json_array_foreach(list, i, item) {
		if (entry_read(item, &entry, err))
			return -1;
		model_drain(model, entry.service, &entry.key, entry.since);
	}
	return 0;
}

static int transition_read(struct model *model, json_t *item, struct error *err)
{
	const char *source = json_string_value(json_object_get(item, "source")) ?: "";
	struct backend_state *backend;
	struct stored_entry entry;

	if (entry_read(item, &entry, err))
		return -1;
	backend = model_add_backend(model, entry.service, &entry.key);
	backend->since = entry.since;
	backend->port =
		entry.key.port ?: json_integer_value(json_object_get(item, "port")) & UINT16_MAX;
	backend->config.weight = json_integer_value(json_object_get(item, "weight")) & UINT16_MAX;
	backend->config.backup = json_is_true(json_object_get(item, "backup"));
	backend->remove_at = json_integer_value(json_object_get(item, "remove_at"));
	backend->removing = backend->remove_at;
	backend->handover = json_is_true(json_object_get(item, "handover"));
	backend->status = backend->removing ? BACKEND_REMOVING : backend->status;
	if (server_id_parse(json_string_value(json_object_get(item, "server_id")) ?: "none",
			    &backend->config.server_id, err))
		return -1;
	return backend_source_parse(source, &backend->config.source, err);
}

static int block_array_read(const json_t *list, struct block_array *blocks, struct error *err)
{
	json_t *item;
	size_t i;

	json_array_foreach(list, i, item) {
		json_int_t times[3];
		struct prefix prefix;
		const char *text;

		if (json_unpack(item, "{ss sI sI sI}", "prefix", &text, "until", &times[0],
				"kept_until", &times[1], "version", &times[2]) ||
		    times[0] < 0 || times[1] < times[0] || times[2] == INT64_MAX)
			return error_set(err, "a block is damaged");
		if (prefix_parse(text, &prefix, err))
			return -1;
		*array_push(blocks) = (struct block){ prefix, times[0], times[1], times[2] };
	}
	return 0;
}

static int blocks_read(struct model *model, const json_t *list, struct error *err)
{
	struct block_array blocks = { 0 };
	int result = block_array_read(list, &blocks, err);

	model_merge_blocks(model, &blocks, clock_steady_ms());
	free(blocks.items);
	return result;
}

int serialize_read(struct model *model, const json_t *state, struct error *err)
{
	const json_t *transitions = json_object_get(state, "transitions");
	const json_t *overlay = json_object_get(state, "overlay");
	const json_t *drains = json_object_get(state, "drains");
	json_t *item;
	size_t i;

	if (!json_is_object(overlay) || !json_is_array(transitions) || !json_is_array(drains))
		return error_set(err, "it is damaged");
	model->withdrawn = json_is_true(json_object_get(state, "withdrawn"));
	/* Settle before the transitions, or every configured backend would join their handover. */
	if (overlay_apply_globals(&model->running, json_object_get(state, "globals"), err) ||
	    overlay_apply(&model->running, overlay, err) || drains_read(model, drains, err) ||
	    blocks_read(model, json_object_get(state, "blocks"), err) || model_settle(model, err))
		return -1;
	json_array_foreach(transitions, i, item)
		if (transition_read(model, item, err))
			return -1;
	return model_settle(model, err);
}

static json_t *interfaces_write(const struct config *config)
{
	json_t *list = json_array();

	array_for_each(name, &config->interfaces)
		json_array_append_new(list, json_string(name->text));
	return list;
}

static json_t *entry_write(const char *service, const struct hb_backend_key *key, json_int_t since)
{
	return json_pack("{ss ss sI}", "service", service, "backend", backend_key_text(key).text,
			 "since", since);
}

static json_t *drains_write(const struct model *model)
{
	json_t *list = json_array();

	array_for_each(drain, &model->drains)
		json_array_append_new(list, entry_write(drain->service, &drain->key, drain->since));
	return list;
}

static json_t *transition_write(const struct pool *pool, const struct backend_state *backend)
{
	json_t *item = entry_write(pool->name, &backend->key, backend->since);
	json_int_t remove_at = backend->removing ? backend->remove_at : 0;

	json_object_update_new(item,
			       json_pack("{ss si sb sI sb}", "source",
					 backend_source_name(backend->config.source), "weight",
					 backend->config.weight, "backup", backend->config.backup,
					 "remove_at", remove_at, "handover", backend->handover));
	if (backend->port != backend->key.port)
		json_object_set_new(item, "port", json_integer(backend->port));
	if (backend->config.server_id.length)
		json_object_set_new(item, "server_id",
				    json_string(server_id_text(&backend->config.server_id).text));
	return item;
}

static json_t *transitions_write(const struct model *model)
{
	json_t *list = json_array();

	array_for_each(pool, &model->pools)
		array_for_each(backend, &pool->backends)
			if (backend->removing || backend->handover)
				json_array_append_new(list, transition_write(pool, backend));
	return list;
}

static json_t *block_array_write(const struct block_array *blocks)
{
	json_t *list = json_array();

	array_for_each(block, blocks)
		json_array_append_new(list, json_pack("{ss sI sI sI}", "prefix",
						      prefix_text(&block->prefix).text, "until",
						      (json_int_t)block->until, "kept_until",
						      (json_int_t)block->kept_until, "version",
						      (json_int_t)block->version));
	return list;
}

json_t *serialize_write(const struct model *model)
{
	return json_pack("{sb so* so so so so so}", "withdrawn", model->withdrawn, "blocks",
			 model->blocks->all.count ? block_array_write(&model->blocks->all) : NULL,
			 "interfaces", interfaces_write(&model->file->config), "globals",
			 overlay_globals_between(&model->file->config, &model->running), "drains",
			 drains_write(model), "overlay",
			 overlay_between(&model->file->config, &model->running), "transitions",
			 transitions_write(model));
}
