// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/applied_service.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "reconcile/backend_path.h"

static void service_join(struct applied_service *joined, const struct model *model,
			 const struct net_snapshot *net)
{
	const struct pool *pool = model_pool(model, joined->name);

	/* Both lists are by key, so one walk pairs them. */
	assert(pool->backends.count == joined->planned->backends.count);
	for (size_t i = 0; i < pool->backends.count; i++) {
		const struct plan_backend *planned = &joined->planned->backends.items[i];
		const struct backend_state *state = &pool->backends.items[i];

		assert(backend_key_equal(&state->key, &planned->key));
		*array_push(&joined->backends) =
			(struct applied_backend){ state->key, joined->config, state, planned,
						  backend_path_error(net, &model->running,
								     joined->config,
								     &state->key.address) };
	}
}

struct applied_services applied_services_join(const struct model *model, const struct plan *plan,
					      const struct net_snapshot *net)
{
	struct applied_services services = { 0 };

	array_for_each(planned, &plan->services) {
		struct applied_service *joined = array_push(&services);

		memcpy(joined->name, planned->name, sizeof(joined->name));
		joined->config = config_find(&model->running, planned->name);
		joined->planned = planned;
		service_join(joined, model, net);
	}
	return services;
}

struct applied_services applied_services_copy(const struct applied_services *from,
					      const struct model *model, const struct plan *plan)
{
	struct applied_services services = *from;

	array_unshare(&services);
	for (size_t i = 0; i < services.count; i++) {
		struct applied_service *service = &services.items[i];

		service->config = &model->running.services.items[i];
		service->planned = &plan->services.items[i];
		array_unshare(&service->backends);
		for (size_t j = 0; j < service->backends.count; j++) {
			struct applied_backend *backend = &service->backends.items[j];

			backend->service = service->config;
			backend->state = &model->pools.items[i].backends.items[j];
			backend->planned = &service->planned->backends.items[j];
		}
	}
	return services;
}

void applied_services_free(struct applied_services *services)
{
	array_for_each(service, services)
		free(service->backends.items);
	free(services->items);
}

const struct applied_service *applied_services_find(const struct applied_services *services,
						    const char *name)
{
	return array_search(services, name, text_order);
}

const struct applied_backend *applied_service_find(const struct applied_service *service,
						   const struct hb_backend_key *key)
{
	return backend_key_search(&service->backends, key, key);
}

int applied_backend_order(const struct applied_backend *left, const struct applied_backend *right)
{
	return strcmp(left->service->name, right->service->name)
		       ?: backend_key_order(&left->key, &right->key);
}

const char *applied_backend_state_name(const struct applied_backend *backend)
{
	const struct backend_state *state = backend->state;

	if (backend->service->single_primary && state->health == HEALTH_DRAINING &&
	    !state->held_back)
		return "replica";
	return backend_status_names[state->status];
}

const char *applied_backend_drop_reason(const struct applied_backend *backend)
{
	if (backend->planned->live_path.forward)
		return NULL;
	return backend->path_error ?: "the path's MTU is too small";
}
