// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/inherit.h"

#include <stdlib.h>
#include <string.h>

#include "config/lineage.h"
#include "config/service_check.h"
#include "util/clock.h"

#define COPIES_MIN 256

struct inheritance {
	struct model *model;
	const struct config *before;
	const struct lineage *lineage;
	uint32_t *predecessors; /* how many each service has */
	/* For backends that a part of a split or merge does not list. Each takes an id. */
	size_t room;
	size_t left_out;
};

static struct check check_question(const struct service *service, const struct hb_backend_key *key)
{
	struct check check = check_resolve_for(service, key);

	check.interval_ms = check.timeout_ms = check.rise = check.fall = 0;
	return check;
}

/* A replica passes most checks but the one that is meant for it. */
bool service_trusts_health(const struct service *service, const struct service *old,
			   const struct hb_backend_key *key)
{
	struct check asked;
	struct check asks;

	if (!service->single_primary)
		return true;
	asked = check_question(old, key);
	asks = check_question(service, key);
	return !check_order(&asked, &asks);
}

/* It never served the other ports of its new service, so it takes no new flows there. */
static void backend_only_keep_flows(struct backend_state *backend, const struct service *service)
{
	if (!backend->removing || backend->handover)
		backend->remove_at = clock_steady_ms() + service->drain_timeout_ms;
	backend->removing = true;
	backend->handover = false;
}

static void backend_check_afresh(struct backend_state *backend)
{
	if (backend->health != HEALTH_UP)
		return;
	backend->health = HEALTH_STARTING;
	backend->awaited_ms = backend->health_since = 0;
}

static void pool_inherit(struct inheritance *inheritance, const struct descent *descent,
			 const struct pool *old)
{
	const struct config *config = &inheritance->model->running;
	const struct service *service = config_find(config, descent->to);
	const struct service *predecessor = config_find(inheritance->before, descent->from);
	bool other = strcmp(descent->from, descent->to) != 0;
	bool merged = other && inheritance->predecessors[service - config->services.items] > 1;
	bool split = other && lineage_from(inheritance->lineage, descent->from).count > 1;

	array_for_each(backend, &old->backends) {
		bool listed = service_find(service, &backend->key);
		struct backend_state *heir;

		/* It has no flows to keep, and may not suit the new way of forwarding. */
		if (!listed && services_differ_in_nat(service, predecessor))
			continue;
		if (!listed && (merged || split) && !inheritance->room) {
			inheritance->left_out++;
			continue;
		}
		heir = model_add_backend(inheritance->model, service->name, &backend->key);
		/* The UDP flows that it has as a primary of either part are not to fail back. */
		heir->config.backup &= backend->config.backup;
		/* Of two predecessors that have it, one that is not letting it go counts. */
		if (!heir->since || (listed && heir->removing && !backend->removing)) {
			*heir = *backend;
			inheritance->room -= !listed && (merged || split);
			if (!listed && merged)
				backend_only_keep_flows(heir, service);
			if (!service_trusts_health(service, predecessor, &backend->key))
				backend_check_afresh(heir);
		}
		if (other)
			heir->inherited_ms = clock_wall_ms();
	}
}

static void pools_inherit(struct inheritance *inheritance, json_t *lines)
{
	struct model *model = inheritance->model;
	struct model old = { .pools = model->pools };

	model->pools = (typeof(model->pools)){ 0 };
	/* A service's own backends come first. */
	for (int others = 0; others < 2; others++) {
		array_for_each(descent, inheritance->lineage) {
			const struct pool *pool = model_pool(&old, descent->from);

			if (!pool || (strcmp(descent->from, descent->to) != 0) != others)
				continue;
			pool_inherit(inheritance, descent, pool);
			if (others)
				json_array_append_new(
					lines,
					json_sprintf("%s: takes over flows and drains from %s",
						     descent->to, descent->from));
		}
	}
	array_for_each(pool, &old.pools)
		free(pool->backends.items);
	free(old.pools.items);
}

/* Half of what the old backends and the new ones would leave if they had nothing in common. */
static size_t model_room(const struct model *model)
{
	size_t taken = 0;

	array_for_each(pool, &model->pools)
		taken += pool->backends.count;
	array_for_each(service, &model->running.services)
		taken += service->backends.count;
	return COPIES_MIN + (taken < BACKENDS_MAX ? (BACKENDS_MAX - taken) / 2 : 0);
}

static bool service_lists(const struct model *model, const char *name, const struct drain *drain)
{
	const struct service *service = config_find(&model->running, name);

	return service && service_find(service, &drain->key);
}

/* As when two services exchange their ports, and each keeps its backends. */
static bool drain_stays_with_name(const struct model *model, const struct drain *drain,
				  const struct lineage *successors)
{
	array_for_each(descent, successors)
		if (service_lists(model, descent->to, drain))
			return false;
	return service_lists(model, drain->service, drain);
}

/* Those of a service without a successor wait for its name to come back. */
static void drains_inherit(struct model *model, const struct lineage *lineage)
{
	typeof(model->drains) old = model->drains;

	model->drains = (typeof(old)){ 0 };
	array_for_each(drain, &old) {
		struct lineage successors = lineage_from(lineage, drain->service);

		if (drain->ended)
			continue;
		if (!successors.count || drain_stays_with_name(model, drain, &successors))
			*array_push(&model->drains) = *drain;
		array_for_each(descent, &successors) {
			struct drain *copy = array_push(&model->drains);

			*copy = *drain;
			memcpy(copy->service, descent->to, sizeof(copy->service));
		}
	}
	free(old.items);
}

size_t model_inherit(struct model *model, const struct config *before, json_t *lines)
{
	const struct config *config = &model->running;
	struct lineage lineage = lineage_find(before, config);
	struct inheritance inheritance = { model, before, &lineage,
					   mem_alloc(config->services.count, sizeof(uint32_t)),
					   .room = model_room(model) };

	array_for_each(descent, &lineage)
		inheritance
			.predecessors[config_find(config, descent->to) - config->services.items]++;
	pools_inherit(&inheritance, lines);
	drains_inherit(model, &lineage);
	free(inheritance.predecessors);
	free(lineage.items);
	return inheritance.left_out;
}

static bool pool_is_all_drained(const struct pool *pool)
{
	bool drained = false;

	array_for_each(backend, &pool->backends) {
		if (!backend->held_back)
			return false;
		drained |= backend->drained && !backend->removing;
	}
	return drained;
}

static int successor_check_drains(const struct pool *pool, const struct model *before,
				  struct lineage predecessors, json_t *warnings, struct error *err)
{
	bool inherits = false;
	bool served = false;

	array_for_each(descent, &predecessors) {
		inherits |= strcmp(descent->to, pool->name) != 0;
		served |= !pool_is_all_drained(model_pool(before, descent->to));
	}
	if (!inherits || !served)
		return 0;
	error_format(err,
		     "service \"%s\" inherits drains that leave none of its backends to take "
		     "new flows; enable one",
		     pool->name);
	if (predecessors.count > 1)
		return -1;
	json_array_append_new(warnings, json_string(err->text));
	return 0;
}

int model_check_inherited_drains(const struct model *model, const struct model *before,
				 json_t *warnings, struct error *err)
{
	struct lineage backwards = { 0 };
	int result = 0;

	if (model->drains.count)
		backwards = lineage_find(&model->running, &before->running);
	array_for_each(pool, &model->pools)
		if (!result && pool_is_all_drained(pool))
			result = successor_check_drains(
				pool, before, lineage_from(&backwards, pool->name), warnings, err);
	free(backwards.items);
	return result;
}
