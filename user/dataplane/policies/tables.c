// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/policies/tables.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "dataplane/bpf_util.h"
#include "policy/affinity.h"
#include "policy/load.h"
#include "policy/rate.h"

#define ENTRIES_RATED (HB_AFFINITY_WAYS / HB_AFFINITY_ROOM)

struct policy_sizes policy_sizes_wanted(const struct plan *plan)
{
	uint32_t flags = 0;

	array_for_each(service, &plan->services)
		flags |= service->head.flags;
	return (struct policy_sizes){ {
		[HB_TABLE_CLIENTS] = flags & HB_SERVICE_PERSIST
					     ? howmany(plan->persist_clients, ENTRIES_RATED)
					     : 0,
		[HB_TABLE_QUIC_IDS] =
			flags & HB_SERVICE_QUIC ? howmany(plan->quic_ids, ENTRIES_RATED) : 0,
		[HB_TABLE_RATES] = flags & HB_SERVICE_LIMITED ? HB_RATE_SETS : 0,
		[HB_TABLE_LOADS] = flags & HB_SERVICE_LEAST ? HB_LOADS : 0,
	} };
}

size_t policy_table_bytes(enum hb_policy_table table, uint32_t size)
{
	static const size_t elements[HB_POLICY_TABLES] = {
		[HB_TABLE_CLIENTS] = sizeof(struct hb_affinity_set),
		[HB_TABLE_QUIC_IDS] = sizeof(struct hb_affinity_set),
		[HB_TABLE_RATES] = sizeof(struct hb_rate_set),
		[HB_TABLE_LOADS] = sizeof(struct hb_load),
	};

	return size * elements[table];
}

uint32_t policy_table_capacity(uint32_t size)
{
	return size * ENTRIES_RATED;
}

int policy_tables_map(void **tables, const uint32_t *sizes, const int *fds, struct error *err)
{
	for (enum hb_policy_table table = 0; table < HB_POLICY_TABLES; table++) {
		const size_t bytes = policy_table_bytes(table, sizes[table]);

		if (bytes && !(tables[table] = array_map(fds[table], bytes, err)))
			return -1;
	}
	return 0;
}

void policy_tables_unmap(void **tables, const uint32_t *sizes)
{
	for (enum hb_policy_table table = 0; table < HB_POLICY_TABLES; table++)
		if (tables[table])
			munmap(tables[table], policy_table_bytes(table, sizes[table]));
}
