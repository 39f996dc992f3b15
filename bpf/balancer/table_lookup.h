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

/* `map` holds a struct hb_table, or what begins with one. */
static __always_inline struct choice table_choose_whole(void *map, const struct hb_tuple *tuple)
{
	const struct hb_table *table = array_at(map, 0);
	__u64 slot;

	/* Merged with a lookup in another kind of table, this one would not be inlined. */
	opaque(table);
	if (unlikely(!table))
		return (struct choice){ 0 };
	slot = hb_table_slot(&table->service, tuple);
	opaque(slot);
	return (struct choice){ slot, likely(slot < HB_TABLE_SLOTS) ? table->slots[slot] : 0 };
}

/*
 * The table is looked up once, so the key, the size and the slot all come from one version. While a
 * service changes its kind of table it has both for a moment, and never none.
 */
static __always_inline struct choice table_choose(__u32 service, const struct hb_tuple *tuple)
{
	void *map = array_at(&hb_tables, service);

	if (likely(map))
		return table_choose_whole(map, tuple);
	map = array_at(&hb_sized_tables, service);
	if (map)
		return table_choose_sized(map, tuple);
	/* For UDP beside TCP, or when second chance has just been turned on. */
	map = array_at(&hb_hop_tables, service);
	return map ? table_choose_whole(map, tuple) : (struct choice){ 0 };
}

/* From the head of the service's table, of whichever kind that is; 0 if it has none. */
static __always_inline __u32 table_flags(__u32 service)
{
	void *map = array_at(&hb_tables, service) ?: array_at(&hb_sized_tables, service);
	const struct hb_service *head;

	map = map ?: array_at(&hb_hop_tables, service);
	head = map ? array_at(map, 0) : NULL;
	return head ? head->flags : 0;
}

/* The flow's slot and its hop list in a table of the default size, or null. */
static __always_inline const struct hb_hop_list *
table_find_hops_whole(__u32 service, const struct hb_tuple *tuple, __u32 *slot)
{
	void *map = array_at(&hb_hop_tables, service);
	const struct hb_hop_table *hops = likely(map) ? array_at(map, 0) : NULL;
	__u64 index;

	opaque(hops);
	if (unlikely(!hops))
		return NULL;
	*slot = index = hb_table_slot(&hops->table.service, tuple);
	opaque(index);
	if (unlikely(index >= HB_TABLE_SLOTS))
		return NULL;
	/* Or the address is worked out before the test, and the verifier knows no bound for it. */
	opaque(index);
	return &hops->lists[index];
}

/* The list alone, for any size; null when second chance has just been turned off. */
static __always_inline const struct hb_hop_list *table_find_hops(__u32 service,
								 const struct hb_tuple *tuple)
{
	void *map = array_at(&hb_sized_tables, service);
	const struct hb_service *head = map ? array_at(map, 0) : NULL;
	__u32 slot;

	if (!head || !(head->flags & HB_SERVICE_HOPS))
		return table_find_hops_whole(service, tuple, &slot);
	slot = hb_table_slot(head, tuple);
	return sized_table_at(map, hb_hop_list_index(head->size, slot), sizeof(struct hb_hop_list));
}
