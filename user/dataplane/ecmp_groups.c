// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/ecmp_groups.h"

#include <stdlib.h>

#include "dataplane/backends.h"

static uint8_t fork_place(struct hb_fork *forks, bool *taken, const struct hb_fork *fork)
{
	size_t id = 1 + mem_index(fork, forks + 1, HB_FORKS - 1, sizeof(*fork));

	if (id == HB_FORKS) {
		id = 1 + mem_index(&(bool){ false }, taken + 1, HB_FORKS - 1, sizeof(*taken));
		if (id == HB_FORKS)
			return 0;
		forks[id] = *fork;
	}
	taken[id] = true;
	return id;
}

void forks_assign(struct hb_fork *forks, const struct hb_member *members, struct plan *plan)
{
	uint8_t *ids = mem_alloc(plan->forks.count + 1, sizeof(*ids));
	bool taken[HB_FORKS] = { false };

	for (uint32_t id = 1; plan->forks.count && id < HB_MEMBER_IDS; id++)
		if (member_service(&members[id]))
			taken[members[id].path[members[id].word & HB_MEMBER_PATH].fork] = true;
	for (size_t i = 0; i < plan->forks.count; i++)
		ids[i + 1] = fork_place(forks, taken, &plan->forks.items[i]);
	array_for_each(service, &plan->services)
		array_for_each(member, &service->members)
			member->path.fork_id = ids[member->path.fork];
	free(ids);
}
