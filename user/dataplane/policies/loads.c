// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/policies/loads.h"

#include <stdlib.h>
#include <sys/param.h>

#include "policy/load.h"

struct load_marks {
	uint32_t opened[HB_BACKEND_IDS];
	uint32_t closed[HB_BACKEND_IDS];
};

struct load_marks *loads_mark(const struct program *program)
{
	const volatile struct hb_load *loads = program->policy_tables[HB_TABLE_LOADS];
	struct load_marks *marks = loads ? mem_alloc(1, sizeof(*marks)) : NULL;

	for (uint32_t id = 1; marks && id < HB_BACKEND_IDS; id++) {
		marks->opened[id] = loads[id].opened;
		marks->closed[id] = loads[id].closed;
	}
	return marks;
}

/* The sweep may or may not have seen what opened or closed meanwhile, so it gives only bounds. */
void loads_correct(const struct program *program, struct load_marks *marks,
		   const struct flow_counts *counts)
{
	volatile struct hb_load *loads = program->policy_tables[HB_TABLE_LOADS];

	for (uint32_t id = 1; marks && counts && id < HB_BACKEND_IDS; id++) {
		const uint32_t opened = loads[id].opened;
		const uint32_t closed = loads[id].closed;
		const int64_t counted = (int32_t)(opened - closed + loads[id].correction);
		const int64_t least =
			(int64_t)counts->connections[id] - (closed - marks->closed[id]);
		const int64_t most =
			(int64_t)counts->connections[id] + (opened - marks->opened[id]);

		if (counted < least || counted > most)
			loads[id].correction += (counted < least ? least : most) - counted;
	}
	free(marks);
}
