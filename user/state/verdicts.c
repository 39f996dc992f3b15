// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/verdicts.h"

#include <stdlib.h>
#include <string.h>

struct health_verdicts verdicts_between(const struct model *before, const struct model *after)
{
	struct health_verdicts verdicts = { 0 };

	for (size_t i = 0; i < after->pools.count; i++) {
		const struct backend_state *earlier = before->pools.items[i].backends.items;
		const struct pool *pool = &after->pools.items[i];

		for (size_t j = 0; j < pool->backends.count; j++) {
			const struct backend_state *backend = &pool->backends.items[j];
			struct health_verdict *verdict;

			if (backend->health == earlier[j].health &&
			    backend->health_changes == earlier[j].health_changes)
				continue;
			verdict = array_push(&verdicts);
			*verdict = (struct health_verdict){ .key = backend->key,
							    .health = backend->health,
							    .passed_ms = backend->awaited_ms };
			memcpy(verdict->service, pool->name, sizeof(verdict->service));
		}
	}
	return verdicts;
}

void verdicts_follow(struct health_verdicts *verdicts, const struct lineage *lineage)
{
	struct health_verdicts old = *verdicts;

	*verdicts = (struct health_verdicts){ 0 };
	array_for_each(verdict, &old) {
		struct lineage successors = lineage_from(lineage, verdict->service);

		array_for_each(descent, &successors) {
			struct health_verdict *copy = array_push(verdicts);

			*copy = *verdict;
			memcpy(copy->service, descent->to, sizeof(copy->service));
		}
	}
	array_sort(verdicts, text_order);
	free(old.items);
}

struct health_verdicts verdicts_of_service(const struct health_verdicts *all, size_t first)
{
	struct health_verdicts part = { &all->items[first], 1 };

	while (first + part.count < all->count &&
	       !strcmp(part.items[part.count].service, part.items->service))
		part.count++;
	return part;
}

static bool verdict_is_news(const struct health_verdict *verdict,
			    const struct backend_state *backend)
{
	if (!backend || verdict->health == backend->health)
		return false;
	return backend->health != HEALTH_STARTING || verdict->health != HEALTH_UP ||
	       verdict->passed_ms >= backend->awaited_ms;
}

bool verdicts_apply(const struct health_verdicts *verdicts, struct model *model)
{
	const struct service *service = config_find(&model->running, verdicts->items->service);
	bool news = false;

	if (!service || service->check.type == CHECK_NONE)
		return false;
	array_for_each(verdict, verdicts) {
		struct backend_state *backend =
			pool_find(model_pool(model, service->name), &verdict->key);

		if (!verdict_is_news(verdict, backend))
			continue;
		model_set_health(model, service, backend, verdict->health);
		news = true;
	}
	return news;
}
