/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finds a flow's slot in its service's table, and the backend that has the slot. */
#pragma once

#include "balancer/maps.h"

struct choice {
	__u32 slot;
	__u32 backend; /* 0 if there is none */
};

/* The `size` bytes, a power of two, that begin with the backend id at `index`; or null. */
static __always_inline const void *sized_table_at(void *map, __u32 index, __u32 size)
{
	__u32 offset = offsetof(struct hb_table, slots) + index * sizeof(__u16);
	const void *chunk = array_at(map, offset / HB_CHUNK_SIZE);

	return chunk ? chunk + offset % HB_CHUNK_SIZE / size * size : NULL;
}

static __always_inline struct choice table_choose_sized(void *map, const struct hb_tuple *tuple)
{
	const struct hb_service *head = map ? array_at(map, 0) : NULL;
	const __u16 *backend;
	__u32 slot;

	if (!head)
		return (struct choice){ 0 };
	slot = hb_table_slot(head, tuple);
	backend = sized_table_at(map, slot, sizeof(*backend));
	return (struct choice){ slot, backend ? *backend : 0 };
}

/* The table is looked up once, so the key, the size and the slot all come from one version. */
static __always_inline struct choice table_choose(__u32 service, const struct hb_tuple *tuple)
{
	void *map = array_at(&hb_tables, service);
	const struct hb_table *table;
	__u64 slot;

	if (unlikely(!map))
		return table_choose_sized(array_at(&hb_sized_tables, service), tuple);
	table = array_at(map, 0);
	/* Merged with the lookup in a sized table, this one would not be inlined. */
	opaque(table);
	if (unlikely(!table))
		return (struct choice){ 0 };
	slot = hb_table_slot(&table->service, tuple);
	opaque(slot);
	return (struct choice){ slot, likely(slot < HB_TABLE_SLOTS) ? table->slots[slot] : 0 };
}

/* The flow's slot and its hop list; or null, as when second chance has just been turned off. */
static __always_inline const struct hb_hop_list *
table_find_hops(__u32 service, const struct hb_tuple *tuple, __u32 *slot)
{
	void *map = array_at(&hb_sized_tables, service);
	const struct hb_service *head = map ? array_at(map, 0) : NULL;

	if (!head || !(head->flags & HB_SERVICE_HOPS))
		return NULL;
	*slot = hb_table_slot(head, tuple);
	return sized_table_at(map, hb_hop_list_index(head->size, *slot),
			      sizeof(struct hb_hop_list));
}
