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

const char *const member_state_names[] = { "starting", "up", "down", "draining", "removing" };

static void config_file_release(struct config_file *file)
{
	if (--file->references)
		return;
	config_free(&file->config);
	free(file->text.data);
	free(file->path);
	free(file);
}

struct config_file *config_file_parse(const char *path, struct buffer text,
				      const json_t *interfaces, struct error *err)
{
	struct config_file *file = mem_alloc(1, sizeof(*file));

	*file = (struct config_file){ .references = 1,
				      .path = path ? mem_format("%s", path) : NULL,
				      .text = text };
	config_init(&file->config);
	if (!(path && config_parse(&file->config, path, &text, err)) &&
	    !config_use_interfaces(&file->config, path, interfaces, err))
		return file;
	config_file_release(file);
	return NULL;
}

struct model *model_new(struct config_file *file)
{
	struct model *model = mem_alloc(1, sizeof(*model));

	model->file = file;
	config_copy(&model->running, &file->config);
	return model;
}

struct model *model_copy(const struct model *model)
{
	struct model *copy = mem_copy(model, 1, sizeof(*model));

	copy->file->references++;
	config_copy(&copy->running, &model->running);
	array_unshare(&copy->drains);
	array_unshare(&copy->pools);
	array_for_each(pool, &copy->pools)
		array_unshare(&pool->members);
	return copy;
}

static void model_free_pools(struct model *model)
{
	array_for_each(pool, &model->pools)
		free(pool->members.items);
	free(model->pools.items);
}

void model_free(struct model *model)
{
	if (!model)
		return;
	model_free_pools(model);
	free(model->drains.items);
	config_free(&model->running);
	config_file_release(model->file);
	free(model);
}

int model_rebase(struct model *model, struct config_file *file, const json_t *overlay,
		 struct error *err)
{
	config_file_release(model->file);
	model->file = file;
	config_free(&model->running);
	config_copy(&model->running, &file->config);
	return overlay_apply(&model->running, overlay, err);
}

struct pool *model_pool(const struct model *model, const char *service)
{
	return array_search(&model->pools, service, text_order);
}

struct member *pool_find(const struct pool *pool, const struct hb_addr *address)
{
	return array_search(&pool->members, address, addr_order);
}

static struct member *pool_add(struct pool *pool, const struct hb_addr *address)
{
	struct member *member = pool_find(pool, address);

	if (!member) {
		member = array_insert(&pool->members, address, addr_order);
		member->backend.address = *address;
	}
	return member;
}

struct member *model_add_member(struct model *model, const char *service,
				const struct hb_addr *address)
{
	struct pool *pool = model_pool(model, service);

	if (!pool) {
		pool = array_insert(&model->pools, service, text_order);
		snprintf(pool->name, sizeof(pool->name), "%s", service);
	}
	return pool_add(pool, address);
}

static int drain_order(const void *left, const void *right)
{
	return text_order(left, right)
		       ?: addr_order(&((const struct drain *)left)->address,
				     &((const struct drain *)right)->address);
}

static struct drain drain_of(const char *service, const struct hb_addr *address, int64_t since)
{
	struct drain drain = { .address = *address, .since = since };

	snprintf(drain.service, sizeof(drain.service), "%s", service);
	return drain;
}

bool model_drain(struct model *model, const char *service, const struct hb_addr *address,
		 int64_t since)
{
	struct drain drain = drain_of(service, address, since);

	if (array_search(&model->drains, &drain, drain_order))
		return false;
	*array_insert(&model->drains, &drain, drain_order) = drain;
	return true;
}

bool model_undrain(struct model *model, const char *service, const struct hb_addr *address)
{
	size_t before = model->drains.count;

	model->drains.count = 0;
	for (struct drain *drain = model->drains.items;
	     before && drain < model->drains.items + before; drain++)
		if (strcmp(drain->service, service) != 0 ||
		    (address && !addr_equal(&drain->address, address)))
			model->drains.items[model->drains.count++] = *drain;
	return model->drains.count < before;
}

static void drains_expire(struct model *model, int64_t now)
{
	size_t kept = 0;

	array_for_each(drain, &model->drains) {
		const struct pool *pool = model_pool(model, drain->service);

		if (now - drain->since < ABSENT_DRAIN_MS ||
		    (pool && pool_find(pool, &drain->address)))
			model->drains.items[kept++] = *drain;
	}
	model->drains.count = kept;
}

static bool member_is_held_back(const struct member *member)
{
	return member->removing || member->drained || member->backend.draining;
}

static enum member_state member_state_now(const struct member *member)
{
	static const enum member_state by_health[] = { [HEALTH_STARTING] = MEMBER_STARTING,
						       [HEALTH_UP] = MEMBER_UP,
						       [HEALTH_DOWN] = MEMBER_DOWN,
						       [HEALTH_DRAINING] = MEMBER_DRAINING };

	if (member->removing)
		return MEMBER_REMOVING;
	return member_is_held_back(member) ? MEMBER_DRAINING : by_health[member->health];
}

/* A backend that comes back may have been restarted since its last check, so it needs another. */
static void member_settle_health(struct member *member, const struct service *service)
{
	bool returns = member->held_back && !member_is_held_back(member);

	member->held_back = member_is_held_back(member);
	if (returns && member->health == HEALTH_UP)
		member->health = HEALTH_STARTING;
	if (returns || !member->awaited_ms)
		member->awaited_ms = clock_ms();
	if (service->check.type == CHECK_NONE)
		member->health = HEALTH_UP;
}

static void member_settle_ramp(struct member *member, struct model *model,
			       const struct service *service, int64_t now)
{
	int64_t step_ms = howmany(service->slow_start_ms, RAMP_STEPS - 1);
	int64_t steps = step_ms && member->state == MEMBER_UP && now >= member->since
				? (now - member->since) / step_ms + 1
				: RAMP_STEPS;
	int64_t next = member->since + steps * step_ms;

	member->ramp = MIN(steps, RAMP_STEPS);
	if (steps < RAMP_STEPS && (!model->next_step_at || next < model->next_step_at))
		model->next_step_at = next;
}

static void member_settle(struct member *member, struct model *model, const struct service *service,
			  int64_t now)
{
	struct drain key = drain_of(service->name, &member->backend.address, 0);
	const struct drain *drain = array_search(&model->drains, &key, drain_order);
	bool leaves = !service_find(service, &member->backend.address);

	if (leaves && !member->removing) {
		member->remove_at = now + service->drain_timeout_ms;
		member->relief = !member->held_back;
	} else if (!leaves && (member->removing || !member->since)) {
		member->relief = true;
	}
	member->removing = leaves;
	member->drained = drain;
	member->relief &= !member->drained;
	member_settle_health(member, service);
	if (!member->since || member->state != member_state_now(member))
		member->since = drain && !leaves ? drain->since : now;
	member->state = member_state_now(member);
	member_settle_ramp(member, model, service, now);
}

void model_recall(struct model *model, const char *service, const struct hb_addr *address,
		  enum health health, int64_t since)
{
	const struct pool *pool = model_pool(model, service);
	struct member *member = pool ? pool_find(pool, address) : NULL;

	if (!member || health > HEALTH_DRAINING)
		return;
	member->health = health;
	member->state = member_state_now(member);
	if (!member->held_back)
		member->since = since;
}

static void pool_settle(struct pool *pool, struct model *model, const struct service *service,
			int64_t now)
{
	bool sides[2] = { false, false }; /* whether the relief has newcomers, and leavers */
	size_t kept = 0;

	array_for_each(backend, &service->backends)
		pool_add(pool, &backend->address)->backend = *backend;
	array_for_each(member, &pool->members) {
		member_settle(member, model, service, now);
		sides[member->removing] |= member->relief;
	}
	array_for_each(member, &pool->members) {
		member->relief &= sides[0] && sides[1];
		if (!member->removing || member->relief || member->remove_at > now)
			pool->members.items[kept++] = *member;
	}
	pool->members.count = kept;
}

int model_settle(struct model *model, struct error *err)
{
	typeof(model->pools) pools = { 0 };
	int64_t now = clock_wall_ms();
	struct culprit culprit;

	if (config_validate(&model->running, &culprit, err))
		return -1;
	model->next_step_at = 0;
	array_for_each(service, &model->running.services) {
		struct pool *old = model_pool(model, service->name);
		struct pool *pool = array_push(&pools);

		memcpy(pool->name, service->name, sizeof(pool->name));
		if (old) {
			pool->members = old->members;
			old->members.items = NULL;
		}
		pool_settle(pool, model, service, now);
	}
	model_free_pools(model);
	model->pools = pools;
	drains_expire(model, now);
	return 0;
}
