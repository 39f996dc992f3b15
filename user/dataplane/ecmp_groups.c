// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/ecmp_groups.h"

#include <stdlib.h>

#include "dataplane/ids/backends.h"

static uint8_t ecmp_group_place(struct hb_ecmp_group *ecmp_groups, bool *taken,
				const struct hb_ecmp_group *ecmp_group)
{
	size_t id =
		1 + mem_index(ecmp_group, ecmp_groups + 1, HB_ECMP_GROUPS - 1, sizeof(*ecmp_group));

	if (id == HB_ECMP_GROUPS) {
		id = 1 + mem_index(&(bool){ false }, taken + 1, HB_ECMP_GROUPS - 1, sizeof(*taken));
		if (id == HB_ECMP_GROUPS)
			return 0;
		ecmp_groups[id] = *ecmp_group;
	}
	taken[id] = true;
	return id;
}

void ecmp_groups_assign(const struct program *program, struct plan *plan)
{
	uint8_t *ids = mem_alloc(plan->ecmp_groups.count + 1, sizeof(*ids));
	bool taken[HB_ECMP_GROUPS] = { false };

	for (uint32_t id = 1; plan->ecmp_groups.count && id < HB_BACKEND_IDS; id++)
		if (backend_service(program, id))
			taken[backend_live_path(program, id)->ecmp_group] = true;
	for (size_t i = 0; i < plan->ecmp_groups.count; i++)
		ids[i + 1] =
			ecmp_group_place(program->ecmp_groups, taken, &plan->ecmp_groups.items[i]);
	array_for_each(service, &plan->services)
		array_for_each(backend, &service->backends)
			backend->path.ecmp_group_id = ids[backend->path.ecmp_group];
	free(ids);
}
