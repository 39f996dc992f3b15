/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Picks the backend for a packet of a service: its flow's, or else the table's choice. */
#pragma once

#include "balancer/capture.h"
#include "balancer/flow_table.h"
#include "balancer/forward.h"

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

/* With hops only a SYN shows where a connection is, so an entry is never a guess. */
static __always_inline __u32 schedule_kind(__u32 listed, __u32 kind)
{
	return listed & HB_SERVICE_MAP_HOPS && kind != HB_PACKET_SYN ? kind | HB_PACKET_UNSURE
								     : kind;
}

/* For any service and path. `id` is 0 if no backend has been found. */
static __always_inline int schedule_send_slowly(struct xdp_md *ctx, __u32 listed, __u32 slot,
						__u32 id, __u32 kind, const struct datagram *inner,
						__u32 extent)
{
	const struct hb_backend *backend;
	__u32 word;

	if (!id && listed & HB_SERVICE_MAP_HOPS && kind != HB_PACKET_SYN)
		id = hop_list_first_hop(listed & HB_SERVICE_MAP_SERVICE, slot);
	capture_note(listed, id);
	backend = array_at(&hb_members, id);
	if (!id || !backend)
		return DROP(NO_BACKEND);
	word = READ_ONCE(backend->word);
	return send_fit(ctx, &backend->path[word & HB_BACKEND_PATH], inner, extent)
		       ?: send_generally(ctx, id,
					 listed & HB_SERVICE_MAP_HOPS ? hop_list_request(word, slot)
								      : word,
					 inner->length, inner->entropy);
}

/* `listed` is the service as the directory has it. `extent` is the length with any trailer. */
static __always_inline int schedule_and_send(struct xdp_md *ctx, __u32 listed,
					     const struct hb_tuple *tuple, __u32 kind, __u32 length,
					     __u32 extent, bool watched)
{
	__u64 hash = hb_hash_tuple(&config.secret, tuple);
	const struct datagram inner = { .length = length, .entropy = hash, .ipv6 = tuple->ipv6 };
	__u32 service = listed & HB_SERVICE_MAP_SERVICE;
	const struct hb_backend *backend;
	struct choice choice;
	__u32 word;
	__u32 id;

	if (likely((listed & ~HB_SERVICE_MAP_SERVICE) == HB_SERVICE_MAP_TRACKED &&
		   kind <= HB_PACKET_UDP)) {
		id = flow_peek(hash);
		backend = array_at(&hb_members, id);
		if (likely(backend)) {
			word = READ_ONCE(backend->word);
			if (likely(hb_backend_keeps(word, service, kind)))
				goto send;
		}
	}
	choice = table_choose(service, tuple);
	id = choice.backend;
	if (listed & HB_SERVICE_MAP_TRACKED &&
	    !(kind == HB_PACKET_SYN && !(listed & HB_SERVICE_MAP_HOPS) &&
	      flow_can_skip_syn(hb_moved_index(service, choice.slot))))
		id = flow_track(hash, id, service, schedule_kind(listed, kind),
				hb_moved_index(service, choice.slot));
	if (unlikely(listed & HB_SERVICE_MAP_HOPS))
		return schedule_send_slowly(ctx, listed, choice.slot, id, kind, &inner, extent);
	backend = array_at(&hb_members, id);
	if (unlikely(!id || !backend)) {
		if (watched)
			capture_note(listed, 0);
		return DROP(NO_BACKEND);
	}
	word = READ_ONCE(backend->word);
send:
	if (watched)
		capture_note(listed, id);
	return send_to_backend(ctx, id, backend, word, &inner, extent);
}

/* The backend for any packet. One that only follows its flow leaves the flow table as it is. */
static __always_inline __u32 schedule_unusual(__u32 listed, struct choice choice, __u64 hash,
					      __u32 kind)
{
	__u32 service = listed & HB_SERVICE_MAP_SERVICE;

	if (!(listed & HB_SERVICE_MAP_TRACKED))
		return choice.backend;
	if (kind & HB_PACKET_FOLLOWER)
		return flow_look_up(hash, service, kind & HB_PACKET_UDP) ?: choice.backend;
	return flow_track(hash, choice.backend, service, schedule_kind(listed, kind),
			  hb_moved_index(service, choice.slot));
}
