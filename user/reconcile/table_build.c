// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/table_build.h"

#include <stdlib.h>
#include <string.h>

#include "table/table.h"

#define SAMPLES 65536

static void build_make(struct table_build *build, const struct config *config,
		       const struct plan_service *service)
{
	uint8_t *standings = mem_alloc(service->backends.count, sizeof(*standings));
	bool hops = service->head.flags & HB_SERVICE_HOPS;

	build->backends = mem_alloc(service->backends.count, sizeof(*build->backends));
	for (size_t i = 0; i < service->backends.count; i++) {
		const struct plan_backend *backend = &service->backends.items[i];

		build->backends[i] =
			(struct table_backend){ backend->key,
						hops ? backend->rank_weight : backend->weight };
		standings[i] = backend->standing;
	}
	build->spec = (struct table_spec){ .method = service->method,
					   .size = service->head.size,
					   .backends = build->backends,
					   .count = service->backends.count };
	table_key_derive(config->hash_key.items, &build->spec.key);
	build->slots = mem_alloc(hb_table_entries(&service->head), sizeof(*build->slots));
	if (hops)
		hop_lists_build(&build->spec, standings, build->slots);
	else
		table_build(&build->spec, build->slots);
	free(standings);
}

void table_build_free(struct table_build *build)
{
	free(build->backends);
	free(build->slots);
	*build = (struct table_build){ 0 };
}

static void build_measure(const struct table_build *build, struct plan_service *service)
{
	struct table_spec whole = build->spec;

	whole.size = hb_table_entries(&service->head);
	array_for_each(backend, &service->backends)
		backend->slots = 0;
	for (uint32_t slot = 0; slot < build->spec.size; slot++)
		if (build->slots[slot] != TABLE_NO_BACKEND)
			service->backends.items[build->slots[slot]].slots++;
	/* Balancers that hash or choose differently disagree even with the same table. */
	service->head.fingerprint =
		table_fingerprint(&whole, build->slots) ^
		hb_hash_finish(service->head.flags & (HB_SERVICE_HASH_SOURCE | HB_SERVICE_CHOOSES));
}

static void measures_copy(struct plan_service *to, const struct plan_service *from)
{
	to->head.fingerprint = from->head.fingerprint;
	for (size_t i = 0; i < to->backends.count; i++)
		to->backends.items[i].slots = from->backends.items[i].slots;
}

static int backend_inputs_order(const struct plan_backend *a, const struct plan_backend *b)
{
	int order = backend_key_order(&a->key, &b->key) ?: (int)(a->weight - b->weight);

	return order ?: (int)(a->rank_weight - b->rank_weight) ?: a->standing - b->standing;
}

/* By everything that a table is built from. */
static int inputs_order(const struct plan_service *a, const struct plan_service *b)
{
	int order = (int)(a->backends.count - b->backends.count)
			    ?: memcmp(&a->method, &b->method, sizeof(a->method));

	order = order ?: memcmp(&a->head, &b->head, offsetof(struct hb_service, fingerprint));
	for (size_t i = 0; !order && i < a->backends.count; i++)
		order = backend_inputs_order(&a->backends.items[i], &b->backends.items[i]);
	return order;
}

static int pointer_inputs_order(const void *left, const void *right)
{
	return inputs_order(*(struct plan_service *const *)left,
			    *(struct plan_service *const *)right);
}

int table_build_stage(struct table_build *build, struct dataplane *dataplane,
		      const struct config *config, struct plan_service *service,
		      struct staging *staging, struct error *err)
{
	if (build->service && build->service != service && !inputs_order(build->service, service)) {
		measures_copy(service, build->service);
	} else {
		table_build_free(build);
		build_make(build, config, service);
		build_measure(build, service);
		build->service = service;
	}
	service->stale = false;
	return dataplane_stage(dataplane, service, build->slots, staging, err);
}

static bool has_same_inputs(const struct plan_service *old, const struct plan_service *service)
{
	return old && !old->stale && !inputs_order(old, service);
}

static bool has_same_map(const struct plan_service *old, const struct plan_service *service)
{
	bool same = has_same_inputs(old, service) && old->id == service->id;

	for (size_t i = 0; same && i < service->backends.count; i++)
		same = old->backends.items[i].id == service->backends.items[i].id;
	return same;
}

static const struct plan_service *plan_namesake(const struct plan *plan,
						const struct plan_service *service)
{
	return plan ? array_search(&plan->services, service->name, text_order) : NULL;
}

int table_build_plan(struct dataplane *dataplane, const struct config *config, struct plan *plan,
		     const struct plan *published, struct error *err)
{
	ARRAY(struct plan_service *) changed = { 0 };
	struct table_build build = { 0 };
	int result = 0;

	array_for_each(service, &plan->services) {
		const struct plan_service *old = plan_namesake(published, service);

		if (has_same_map(old, service))
			measures_copy(service, old);
		else
			*array_push(&changed) = service;
	}
	array_sort(&changed, pointer_inputs_order);
	for (size_t i = 0; i < changed.count && !result; i++)
		result = table_build_stage(&build, dataplane, config, changed.items[i],
					   &dataplane->staging, err);
	table_build_free(&build);
	free(changed.items);
	return result;
}

uint64_t table_build_bytes(const struct plan *plan, const struct plan *published)
{
	uint64_t bytes = 0;

	array_for_each(service, &plan->services)
		if (!has_same_inputs(plan_namesake(published, service), service))
			bytes += hb_table_entries(&service->head) * sizeof(uint16_t);
	return bytes;
}

static struct hb_backend_key build_choice(const struct table_build *build, uint32_t slot)
{
	return build->slots[slot] == TABLE_NO_BACKEND ? (struct hb_backend_key){ 0 }
						      : build->backends[build->slots[slot]].key;
}

/* Slot by slot if that means anything. Under another size or hash, by a sample of flows. */
static double builds_differ(const struct table_build *a, const struct hb_service *a_head,
			    const struct table_build *b, const struct hb_service *b_head)
{
	bool same_slots = a_head->size == b_head->size &&
			  !((a_head->flags ^ b_head->flags) & HB_SERVICE_HASH_SOURCE) &&
			  !memcmp(&a_head->key, &b_head->key, sizeof(a_head->key));
	uint32_t count = same_slots ? a_head->size : SAMPLES;
	uint32_t moved = 0;

	for (uint32_t i = 0; i < count; i++) {
		const struct hb_tuple flow = { .source = &i, .destination = &count };
		struct hb_backend_key before =
			build_choice(a, same_slots ? i : hb_table_slot(a_head, &flow));
		struct hb_backend_key after =
			build_choice(b, same_slots ? i : hb_table_slot(b_head, &flow));

		moved += !backend_key_equal(&before, &after);
	}
	return (double)moved / count;
}

double table_build_compare(const struct config *old_config, const struct plan_service *old,
			   const struct config *config, const struct plan_service *service)
{
	struct table_build before = { 0 };
	struct table_build after = { 0 };
	double moved;

	if (!inputs_order(old, service))
		return -1;
	build_make(&before, old_config, old);
	build_make(&after, config, service);
	moved = builds_differ(&before, &old->head, &after, &service->head);
	table_build_free(&before);
	table_build_free(&after);
	return moved;
}
