/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finds a flow's slot in its service's table, and the backend that has the slot. */
#pragma once

#include "balancer/maps.h"

struct choice {
	__u32 slot;
	__u32 backend; /* 0 if there is none */
};

static __always_inline struct choice table_choose_sized(void *map, const struct hb_tuple *tuple)
{
	const struct hb_service *head = map ? array_at(map, 0) : NULL;
	struct choice choice = { 0 };
	const __u16 *chunk;
	__u32 offset;

	if (!head)
		return choice;
	choice.slot = hb_table_slot(head, tuple);
	offset = offsetof(struct hb_table, slots) + choice.slot * sizeof(*chunk);
	chunk = array_at(map, offset / HB_CHUNK_SIZE);
	if (chunk)
		choice.backend = chunk[offset % HB_CHUNK_SIZE / sizeof(*chunk)];
	return choice;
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
