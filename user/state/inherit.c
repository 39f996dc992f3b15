// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/inherit.h"

#include <stdlib.h>
#include <string.h>

#include "config/lineage.h"

/* Of two predecessors that have the backend, one that is not letting it go counts. */
static void pool_inherit(struct model *model, const char *name, const struct pool *old)
{
	array_for_each(backend, &old->backends) {
		struct backend_state *heir = model_add_backend(model, name, &backend->key);

		if (!heir->since || (heir->removing && !backend->removing))
			*heir = *backend;
	}
}

static void pools_inherit(struct model *model, const struct lineage *lineage, json_t *lines)
{
	struct model old = { .pools = model->pools };

	model->pools = (typeof(model->pools)){ 0 };
	/* A service's own backends come first. */
	for (int others = 0; others < 2; others++) {
		array_for_each(descent, lineage) {
			const struct pool *pool = model_pool(&old, descent->from);

			if (!pool || (strcmp(descent->from, descent->to) != 0) != others)
				continue;
			pool_inherit(model, descent->to, pool);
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

/* Those of a service without a successor wait for its name to come back. */
static void drains_inherit(struct model *model, const struct lineage *lineage)
{
	typeof(model->drains) old = model->drains;

	model->drains = (typeof(old)){ 0 };
	array_for_each(drain, &old) {
		struct lineage successors = lineage_from(lineage, drain->service);

		if (!successors.count)
			*array_push(&model->drains) = *drain;
		array_for_each(descent, &successors) {
			struct drain *copy = array_push(&model->drains);

			*copy = *drain;
			memcpy(copy->service, descent->to, sizeof(copy->service));
		}
	}
	array_sort_unique(&model->drains, drain_order);
	free(old.items);
}

void model_inherit(struct model *model, const struct config *before, json_t *lines)
{
	struct lineage lineage = lineage_find(before, &model->running);

	pools_inherit(model, &lineage, lines);
	drains_inherit(model, &lineage);
	free(lineage.items);
}
