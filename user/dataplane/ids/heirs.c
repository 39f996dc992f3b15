// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/ids/heirs.h"

#include <stdlib.h>

#include "dataplane/bpf_util.h"
#include "dataplane/ids/backends.h"

/* What the former ids with one number have left. */
struct estate {
	uint32_t open;
	uint32_t foreign;
	uint32_t closed;
	uint32_t connections;
	bool unsettled; /* one of them may still get flows */
	bool has_heir;
};

static uint32_t estate_root(uint16_t *joined, uint32_t number)
{
	while (joined[number] && joined[joined[number]])
		number = joined[number] = joined[joined[number]];
	return joined[number] ?: number;
}

/* Gives the id's number, which is an unused one if it had none. There are as many as ids. */
static uint32_t estate_enter(struct hb_backend_info *info, const bool *used, uint32_t *last)
{
	while (!info->estate && ++*last < HB_BACKEND_IDS)
		info->estate = used[*last] ? 0 : *last;
	return info->estate;
}

/* Ids that a bequest connects, directly or through earlier ones, get the same number. */
static void estates_join(struct hb_backend_info *infos, const struct plan *plan)
{
	uint16_t *joined = mem_alloc(HB_BACKEND_IDS, sizeof(*joined));
	bool *used = mem_alloc(HB_BACKEND_IDS, sizeof(*used));
	uint32_t last = 0;

	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++)
		used[infos[id].estate] = true;
	array_for_each(bequest, &plan->bequests) {
		uint32_t a =
			estate_root(joined, estate_enter(&infos[bequest->former], used, &last));
		uint32_t b =
			estate_root(joined, estate_enter(&infos[bequest->heir->id], used, &last));

		if (a != b)
			joined[b] = a;
	}
	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++)
		if (joined[infos[id].estate])
			infos[id].estate = estate_root(joined, infos[id].estate);
	free(joined);
	free(used);
}

int heirs_publish(const struct program *program, const struct plan *plan, struct error *err)
{
	if (plan->bequests.count)
		estates_join(program->globals->backend_info, plan);
	array_for_each(bequest, &plan->bequests) {
		const struct hb_heir_key key = { bequest->heir->key, bequest->service->id };

		program->globals->backend_info[bequest->heir->id].heir_in = key.service;
		if (bpf_map_update_elem(program->maps[MAP_HEIRS], &key, &bequest->heir->id,
					BPF_ANY))
			return error_set(err, "cannot hand flows over to service \"%s\": %m",
					 bequest->service->name);
	}
	return 0;
}

static uint32_t heir_find(const struct program *program, const struct hb_heir_key *key)
{
	uint32_t heir;

	return bpf_map_lookup_elem(program->maps[MAP_HEIRS], key, &heir) ? 0 : heir;
}

static void heir_end(const struct program *program, uint32_t id)
{
	struct hb_backend_info *info = &program->globals->backend_info[id];
	const struct hb_heir_key key = { info->key, info->heir_in };

	if (heir_find(program, &key) == id)
		bpf_map_delete_elem(program->maps[MAP_HEIRS], &key);
	info->heir_in = 0;
}

static void heir_settle(const struct program *program, uint32_t id, struct estate *estate,
			struct flow_counts *counts)
{
	const struct hb_backend_info *info = &program->globals->backend_info[id];

	if (!backend_service(program, id) ||
	    !(estate->open || estate->closed || estate->unsettled)) {
		heir_end(program, id);
		return;
	}
	estate->has_heir = true;
	if (info->former || info->untracked & HB_SERVICE_TRACK_TCP)
		return;
	counts->open[id] += estate->open;
	counts->foreign[id] += estate->foreign;
	counts->closed[id] += estate->closed;
	counts->connections[id] += estate->connections;
	counts->shared[id] = estate->open;
}

void heirs_settle(const struct program *program, struct flow_counts *counts)
{
	struct hb_backend_info *infos = program->globals->backend_info;
	struct estate *estates = mem_alloc(HB_BACKEND_IDS, sizeof(*estates));

	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++) {
		if (!infos[id].former)
			continue;
		estates[infos[id].estate].open += counts->open[id];
		estates[infos[id].estate].foreign += counts->foreign[id];
		estates[infos[id].estate].closed += counts->closed[id];
		estates[infos[id].estate].connections += counts->connections[id];
		estates[infos[id].estate].unsettled |= backend_service(program, id);
	}
	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++)
		if (infos[id].heir_in)
			heir_settle(program, id, &estates[infos[id].estate], counts);
	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++) {
		struct hb_backend_info *info = &infos[id];

		if (info->former && !backend_service(program, id) &&
		    !(estates[info->estate].has_heir && (counts->open[id] || counts->closed[id])))
			info->former = false;
		if (info->estate && !info->former && !info->heir_in)
			info->estate = 0;
	}
	free(estates);
}

uint32_t heirs_find(const struct program *program, uint32_t id, uint32_t service)
{
	const struct hb_heir_key key = { program->globals->backend_info[id].key, service };

	return backend_service(program, id) == service ? id : heir_find(program, &key) ?: id;
}

uint64_t heirs_inherit(const struct program *program, uint64_t entry, uint32_t service)
{
	return entry ? hb_flow_with_backend(entry,
					    heirs_find(program, hb_flow_backend(entry), service))
		     : 0;
}
