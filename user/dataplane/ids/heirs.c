// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/ids/heirs.h"

#include <stdlib.h>

#include "dataplane/bpf_util.h"
#include "dataplane/ids/backends.h"
#include "util/backend_key.h"

/* What the former ids of one key have left. */
struct estate {
	struct hb_backend_key key;
	uint32_t open;
	uint32_t closed;
	bool unsettled; /* one of them may still get flows */
	bool has_heir;
};

struct estates {
	struct estate *items;
	size_t count;
};

int heirs_publish(const struct program *program, const struct plan *plan, struct error *err)
{
	array_for_each(service, &plan->services) {
		array_for_each(backend, &service->backends) {
			if (!backend->inherits)
				continue;
			program->globals->backend_info[backend->id].heir_in = service->id;
			if (bpf_map_update_elem(program->maps[MAP_HEIRS],
						&(struct hb_heir_key){ backend->key, service->id },
						&backend->id, BPF_ANY))
				return error_set(err,
						 "cannot hand flows over to service \"%s\": %m",
						 service->name);
		}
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

static struct estates estates_gather(const struct program *program,
				     const struct flow_counts *counts)
{
	const struct hb_backend_info *infos = program->globals->backend_info;
	struct estates estates = { 0 };

	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++)
		if (infos[id].former)
			array_push(&estates)->key = infos[id].key;
	array_sort_unique(&estates, backend_key_order_unchecked);
	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++) {
		struct estate *estate =
			infos[id].former ? backend_key_search(&estates, key, &infos[id].key) : NULL;

		if (!estate)
			continue;
		estate->open += counts->open[id];
		estate->closed += counts->closed[id];
		estate->unsettled |= backend_service(program, id);
	}
	return estates;
}

static void heir_settle(const struct program *program, uint32_t id, const struct estates *estates,
			struct flow_counts *counts)
{
	const struct hb_backend_info *info = &program->globals->backend_info[id];
	struct estate *estate = backend_key_search(estates, key, &info->key);

	if (!estate || !backend_service(program, id) ||
	    !(estate->open || estate->closed || estate->unsettled)) {
		heir_end(program, id);
		return;
	}
	estate->has_heir = true;
	if (info->former || info->untracked & HB_SERVICE_TRACK_TCP)
		return;
	counts->open[id] += estate->open;
	counts->closed[id] += estate->closed;
}

void heirs_settle(const struct program *program, struct flow_counts *counts)
{
	struct hb_backend_info *infos = program->globals->backend_info;
	struct estates estates = estates_gather(program, counts);

	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++)
		if (infos[id].heir_in)
			heir_settle(program, id, &estates, counts);
	for (uint32_t id = 1; id < HB_BACKEND_IDS; id++) {
		const struct estate *estate =
			infos[id].former && !backend_service(program, id)
				? backend_key_search(&estates, key, &infos[id].key)
				: NULL;

		if (estate && !(estate->has_heir && (counts->open[id] || counts->closed[id])))
			infos[id].former = false;
	}
	free(estates.items);
}

uint64_t heirs_inherit(const struct program *program, uint64_t entry, uint32_t service)
{
	uint32_t id = hb_flow_backend(entry);
	const struct hb_heir_key key = { program->globals->backend_info[id].key, service };

	if (!entry || backend_service(program, id) == service)
		return entry;
	return hb_flow_with_backend(entry, heir_find(program, &key) ?: id);
}
