// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/model.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "config/json.h"
#include "config/overlay.h"
#include "config/validate.h"
#include "util/clock.h"

#define ABSENT_DRAIN_MS (INT64_C(30) * 24 * 3600 * 1000)

const char *const backend_status_names[] = { "starting", "up", "down", "draining", "removing" };

static void config_file_destroy(void *object)
{
	struct config_file *file = object;

	config_free(&file->config);
	free(file->text.data);
	free(file->path);
}

struct config_file *config_file_parse(const char *path, struct buffer text,
				      const json_t *interfaces, struct error *err)
{
	struct config_file *file = shared_new(sizeof(*file), config_file_destroy);

	*file = (struct config_file){ .path = path ? mem_format("%s", path) : NULL, .text = text };
	config_init(&file->config);
	if (!(path && config_parse(&file->config, path, &text, err)) &&
	    !config_use_interfaces(&file->config, path, interfaces, err))
		return file;
	shared_release(file);
	return NULL;
}

static void model_free_pools(struct model *model)
{
	array_for_each(pool, &model->pools)
		free(pool->backends.items);
	free(model->pools.items);
}

static void model_destroy(void *object)
{
	struct model *model = object;

	model_free_pools(model);
	free(model->drains.items);
	config_free(&model->running);
	shared_release(model->blocks);
	shared_release(model->file);
}

void model_merge_blocks(struct model *model, struct block_array *changes, int64_t now)
{
	const struct blocks *before = model->blocks;

	model->blocks = blocks_merge(before, changes, now);
	shared_release(before);
}

struct model *model_new(struct config_file *file)
{
	struct model *model = shared_new(sizeof(*model), model_destroy);

	model->file = file;
	model_merge_blocks(model, &(struct block_array){ 0 }, 0);
	config_copy(&model->running, &file->config);
	return model;
}

struct model *model_copy(const struct model *model)
{
	struct model *copy = shared_new(sizeof(*model), model_destroy);

	*copy = *model;
	shared_add_reference(copy->file);
	shared_add_reference(copy->blocks);
	config_copy(&copy->running, &model->running);
	array_unshare(&copy->drains);
	array_unshare(&copy->pools);
	array_for_each(pool, &copy->pools)
		array_unshare(&pool->backends);
	return copy;
}

int model_rebase(struct model *model, struct config_file *file, const json_t *overlay,
		 struct error *err)
{
	shared_release(model->file);
	model->file = file;
	config_free(&model->running);
	config_copy(&model->running, &file->config);
	return overlay_apply(&model->running, overlay, err);
}

struct pool *model_pool(const struct model *model, const char *service)
{
	return array_search(&model->pools, service, text_order);
}

struct backend_state *pool_find(const struct pool *pool, const struct hb_backend_key *key)
{
	return backend_key_search(&pool->backends, key, key);
}

static struct backend_state *pool_add(struct pool *pool, const struct hb_backend_key *key)
{
	struct backend_state *backend = pool_find(pool, key);

	if (!backend) {
		backend = backend_key_insert(&pool->backends, key, key);
		backend->key = *key;
	}
	return backend;
}

struct backend_state *model_add_backend(struct model *model, const char *service,
					const struct hb_backend_key *key)
{
	struct pool *pool = model_pool(model, service);

	if (!pool) {
		pool = array_insert(&model->pools, service, text_order);
		snprintf(pool->name, sizeof(pool->name), "%s", service);
	}
	return pool_add(pool, key);
}

static int drain_order(const void *left, const void *right)
{
	const struct drain *a = left;
	const struct drain *b = right;

	return strcmp(a->service, b->service) ?: backend_key_order(&a->key, &b->key);
}

static struct drain drain_of(const char *service, const struct hb_backend_key *key, int64_t since)
{
	struct drain drain = { .key = *key, .since = since };

	snprintf(drain.service, sizeof(drain.service), "%s", service);
	return drain;
}

void model_drain(struct model *model, const char *service, const struct hb_backend_key *key,
		 int64_t since)
{
	*array_push(&model->drains) = drain_of(service, key, since);
}

bool model_undrain(struct model *model, const char *service, const struct hb_backend_key *key)
{
	struct drain wanted = drain_of(service, key, 0);
	struct drain *drain = array_search(&model->drains, &wanted, drain_order);
	bool ends = drain && !drain->ended;

	if (ends)
		drain->ended = true;
	return ends;
}

void model_forget(struct model *model, const char *service)
{
	struct pool *pool = model_pool(model, service);

	array_for_each(drain, &model->drains)
		drain->ended |= !strcmp(drain->service, service);
	if (!pool)
		return;
	free(pool->backends.items);
	array_remove(&model->pools, pool);
}

static void drains_settle(struct model *model)
{
	size_t kept = 0;

	array_for_each(drain, &model->drains)
		if (!drain->ended)
			model->drains.items[kept++] = *drain;
	model->drains.count = kept;
	array_sort_unique(&model->drains, drain_order);
}

static void drains_expire(struct model *model, int64_t now)
{
	size_t kept = 0;

	array_for_each(drain, &model->drains) {
		const struct pool *pool = model_pool(model, drain->service);

		if (now - drain->since < ABSENT_DRAIN_MS || (pool && pool_find(pool, &drain->key)))
			model->drains.items[kept++] = *drain;
	}
	model->drains.count = kept;
}

static bool backend_is_held_back(const struct backend_state *backend)
{
	return backend->removing || backend->drained || backend->config.draining;
}

static enum backend_status backend_status_now(const struct backend_state *backend)
{
	static const enum backend_status by_health[] = { [HEALTH_STARTING] = BACKEND_STARTING,
							 [HEALTH_UP] = BACKEND_UP,
							 [HEALTH_DOWN] = BACKEND_DOWN,
							 [HEALTH_DRAINING] = BACKEND_DRAINING };

	if (backend->removing)
		return BACKEND_REMOVING;
	return backend_is_held_back(backend) ? BACKEND_DRAINING : by_health[backend->health];
}

/* A backend that comes back may have been restarted since its last check, so it needs another. */
static void backend_settle_health(struct backend_state *backend, const struct service *service)
{
	bool returns = backend->held_back && !backend_is_held_back(backend);
	enum health before = backend->health;

	backend->held_back = backend_is_held_back(backend);
	if (returns && backend->health == HEALTH_UP)
		backend->health = HEALTH_STARTING;
	if (returns || !backend->awaited_ms)
		backend->awaited_ms = clock_ms();
	if (service->check.type == CHECK_NONE)
		backend->health = HEALTH_UP;
	if (backend->health != before || !backend->health_since)
		backend->health_since = clock_steady_ms();
}

static void backend_settle_ramp(struct backend_state *backend, struct model *model,
				const struct service *service, int64_t now)
{
	int64_t step_ms = howmany(service->slow_start_ms, RAMP_STEPS - 1);
	int64_t steps = step_ms && backend->status == BACKEND_UP && now >= backend->since
				? (now - backend->since) / step_ms + 1
				: RAMP_STEPS;
	int64_t next = backend->since + steps * step_ms;

	backend->ramp = MIN(steps, RAMP_STEPS);
	if (steps < RAMP_STEPS && (!model->next_step_at || next < model->next_step_at))
		model->next_step_at = next;
}

static void backend_settle(struct backend_state *backend, struct model *model,
			   const struct service *service, int64_t now)
{
	struct drain wanted = drain_of(service->name, &backend->key, 0);
	const struct drain *drain = array_search(&model->drains, &wanted, drain_order);
	bool leaves = !service_find(service, &backend->key);

	if (leaves && !backend->removing) {
		backend->remove_at = now + service->drain_timeout_ms;
	} else if (!leaves && (backend->removing || !backend->since)) {
		/* One that comes back during its handover has served all along. */
		backend->held_back &= !backend->handover;
		backend->handover = true;
	}
	backend->removing = leaves;
	backend->drained = drain;
	backend->handover &= !(leaves && backend->drained);
	backend_settle_health(backend, service);
	if (!backend->since || backend->status != backend_status_now(backend))
		backend->since = drain && !leaves ? drain->since : now;
	backend->status = backend_status_now(backend);
	backend_settle_ramp(backend, model, service, now);
}

void model_recall(struct model *model, const char *service, const struct hb_backend_key *key,
		  enum health health, int64_t since)
{
	const struct pool *pool = model_pool(model, service);
	struct backend_state *backend = pool ? pool_find(pool, key) : NULL;

	if (!backend || health > HEALTH_DRAINING)
		return;
	backend->health = health;
	backend->health_since = since;
	backend->status = backend_status_now(backend);
	if (!backend->held_back)
		backend->since = since;
}

void model_set_health(struct model *model, const struct service *service,
		      struct backend_state *backend, enum health health)
{
	int64_t now = clock_steady_ms();

	backend->health_changes += backend->health != HEALTH_STARTING;
	backend->health = health;
	backend->health_since = now;
	if (backend->status != backend_status_now(backend))
		backend->since = now;
	backend->status = backend_status_now(backend);
	backend_settle_ramp(backend, model, service, now);
}

/*
 * A handover begins only if there are newcomers. It then lasts whatever becomes of those, unless
 * the service is given an empty list.
 */
static void pool_settle(struct pool *pool, struct model *model, const struct service *service,
			int64_t now)
{
	bool newcomers = false;
	bool outgoing = false;
	bool emptied = false;
	size_t kept = 0;

	array_for_each(config, &service->backends) {
		struct backend_state *backend = pool_add(pool, &config->key);

		backend->config = *config;
		backend->port = service_backend_port(service, &config->key);
		backend_settle(backend, model, service, now);
		newcomers |= backend->handover;
	}
	array_for_each(backend, &pool->backends) {
		if (service_find(service, &backend->key))
			continue;
		if (!backend->removing) {
			backend->handover = newcomers && !backend->held_back;
			emptied = !service->backends.count;
		}
		backend_settle(backend, model, service, now);
		outgoing |= backend->handover;
	}
	array_for_each(backend, &pool->backends) {
		backend->handover &= outgoing && !emptied;
		if (!backend->removing || backend->handover || backend->remove_at > now)
			pool->backends.items[kept++] = *backend;
	}
	pool->backends.count = kept;
}

int model_settle(struct model *model, struct error *err)
{
	typeof(model->pools) pools = { 0 };
	int64_t now = clock_steady_ms();

	if (config_validate(&model->running, &(struct config_error){ .err = err }))
		return -1;
	overlay_settle_sources(&model->file->config, &model->running);
	drains_settle(model);
	if (model->blocks->next_change <= now)
		model_merge_blocks(model, &(struct block_array){ 0 }, now);
	model->next_step_at =
		model->blocks->next_change == BLOCK_FOREVER ? 0 : model->blocks->next_change;
	array_for_each(service, &model->running.services) {
		struct pool *old = model_pool(model, service->name);
		struct pool *pool = array_push(&pools);

		memcpy(pool->name, service->name, sizeof(pool->name));
		if (old) {
			pool->backends = old->backends;
			old->backends.items = NULL;
		}
		pool_settle(pool, model, service, now);
	}
	model_free_pools(model);
	model->pools = pools;
	drains_expire(model, now);
	return 0;
}
