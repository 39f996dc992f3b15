// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/ids/backends.h"

#include <stdlib.h>
#include <string.h>

#include "dataplane/path.h"
#include "dataplane/policies/terms.h"
#include "flow.h"
#include "util/backend_key.h"

struct holder {
	struct hb_backend_key key;
	uint32_t service;
	uint32_t id;
	bool former;
};

static int holder_order(const void *left, const void *right)
{
	const struct holder *a = left;
	const struct holder *b = right;

	return (int)(a->service - b->service) ?: backend_key_order(&a->key, &b->key);
}

/* The first free id above `id`, or HB_BACKEND_IDS or more if there is none. */
static uint32_t backend_next_free(const struct program *program, uint32_t id)
{
	do
		id++;
	while (id < HB_BACKEND_IDS && !backend_is_free(program, id));
	return id;
}

struct holders {
	struct holder *items;
	size_t count;
};

/* A former id is still one if a crash came before its service had lost the ports. */
static struct holders holders_list(const struct program *program)
{
	struct holders holders = { 0 };

	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++) {
		const struct hb_backend_info *info = &program->globals->backend_info[id];

		if (backend_service(program, id))
			*array_push(&holders) =
				(struct holder){ info->key, backend_service(program, id), id,
						 info->former };
	}
	array_sort(&holders, holder_order);
	return holders;
}

/* A backend can have former ids beside its live one. They are a part of `holders`. */
static struct holders holders_of(const struct holders *holders, uint32_t service,
				 const struct hb_backend_key *key)
{
	const struct holder wanted = { *key, .service = service };

	return array_search_all(holders, &wanted, holder_order);
}

/* An id becomes a former one if a service with another id takes over some of its flows. */
static void holders_bequeath(const struct holders *holders, uint32_t from,
			     const struct plan_service *service, struct plan *plan)
{
	array_for_each(backend, &service->backends) {
		struct holders part = holders_of(holders, from, &backend->key);

		array_for_each(holder, &part) {
			holder->former = true;
			*array_push(&plan->bequests) =
				(struct plan_bequest){ holder->id, service, backend };
		}
	}
}

/* Gives the id that it has, or 0. */
static uint32_t backend_keep_id(const struct holders *holders, const struct plan_service *service,
				const struct plan_backend *backend, struct plan *plan)
{
	struct holders part = holders_of(holders, service->id, &backend->key);
	uint32_t id = 0;

	array_for_each(holder, &part) {
		if (holder->former)
			*array_push(&plan->bequests) =
				(struct plan_bequest){ holder->id, service, backend };
		else
			id = holder->id;
	}
	return id;
}

bool backends_assign(const struct program *program, const struct successions *successions,
		     struct plan *plan)
{
	struct holders holders = holders_list(program);
	uint32_t unused = 0;

	plan->bequests.count = 0;
	array_for_each(each, successions)
		if (each->from != plan->services.items[each->to].id)
			holders_bequeath(&holders, each->from, &plan->services.items[each->to],
					 plan);
	array_for_each(service, &plan->services) {
		array_for_each(backend, &service->backends) {
			backend->id = backend_keep_id(&holders, service, backend, plan);
			if (!backend->id)
				backend->id = unused = backend_next_free(program, unused);
		}
	}
	free(holders.items);
	return unused < HB_BACKEND_IDS;
}

uint16_t ticks_from_ms(uint32_t ms)
{
	return (ms + HB_TICK_MS - 1) / HB_TICK_MS;
}

static bool backend_write(const struct program *program, const struct plan_service *service,
			  struct plan_backend *backend)
{
	static const struct hb_path none;
	struct hb_backend_info *info = &program->globals->backend_info[backend->id];
	struct hb_backend *record = &program->globals->backends[backend->id];
	const struct hb_path *before = backend_live_path(program, backend->id);
	bool live = backend_service(program, backend->id);
	struct hb_path path = path_build(backend, live ? before : &none);
	bool differs = memcmp(&path, before, sizeof(path)) != 0;
	uint32_t word = service->id << HB_BACKEND_SERVICE_SHIFT | backend->keeps |
			((record->word & HB_BACKEND_PATH) ^ differs);

	/* Stores that change nothing would still take the line from every forwarding CPU. */
	if (!live)
		*info = (struct hb_backend_info){ .key = backend->key };
	if (info->untracked & service->head.flags)
		info->untracked &= ~service->head.flags;
	if (info->nat != !!(service->head.flags & HB_SERVICE_NAT))
		info->nat = !info->nat;
	if (differs)
		program->globals->paths[hb_path_index(backend->id, word)] = path;
	for (size_t i = 0; i < ARRAY_SIZE(record->idle); i++)
		if (record->idle[i] != ticks_from_ms(service->idle_ms[i]))
			record->idle[i] = ticks_from_ms(service->idle_ms[i]);
	if (info->health != backend->health || info->since != backend->since) {
		info->health = backend->health;
		info->since = backend->since;
	}
	backend->live_path = path;
	if (record->word != word)
		__atomic_store_n(&record->word, word, __ATOMIC_RELEASE);
	return live && differs;
}

bool backends_publish_service(const struct program *program, struct plan_service *service)
{
	bool paths_changed = false;

	terms_publish(program, service);
	array_for_each(backend, &service->backends)
		paths_changed |= backend_write(program, service, backend);
	return paths_changed;
}

bool backends_publish(const struct program *program, struct plan *plan)
{
	bool paths_changed = false;

	array_for_each(bequest, &plan->bequests)
		program->globals->backend_info[bequest->former].former = true;
	array_for_each(service, &plan->services)
		paths_changed |= backends_publish_service(program, service);
	return paths_changed;
}

bool backends_resume_tracking(const struct program *program, const struct plan *plan)
{
	array_for_each(service, &plan->services)
		array_for_each(backend, &service->backends)
			if (backend_service(program, backend->id) &&
			    program->globals->backend_info[backend->id].untracked &
				    service->head.flags)
				return true;
	return false;
}

void backends_end_tracking(const struct program *program, const struct plan *plan)
{
	array_for_each(service, &plan->services) {
		uint32_t untracked =
			(HB_SERVICE_TRACK_TCP | HB_SERVICE_TRACK_UDP) & ~service->head.flags;

		array_for_each(backend, &service->backends)
			if (program->globals->backend_info[backend->id].untracked != untracked)
				program->globals->backend_info[backend->id].untracked = untracked;
	}
}

bool backends_retire_others(const struct program *program, const struct plan *plan)
{
	bool *planned = mem_alloc(HB_BACKEND_IDS, sizeof(*planned));
	bool retired = false;

	array_for_each(service, &plan->services)
		array_for_each(backend, &service->backends)
			planned[backend->id] = true;
	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++) {
		if (planned[id] || !backend_service(program, id))
			continue;
		/* A packet that has just chosen this backend still needs its path. */
		__atomic_and_fetch(&program->globals->backends[id].word, HB_BACKEND_PATH,
				   __ATOMIC_RELEASE);
		retired = true;
	}
	free(planned);
	return retired;
}
