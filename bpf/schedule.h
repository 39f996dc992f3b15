/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Picks the member for a packet of a service: its flow's, or else the table's choice. */
#pragma once

#include "send.h"
#include "track.h"

/* A service's table, which stays whole for as long as this packet is handled. */
struct table {
	const struct hb_service *service;
	void *chunks; /* the inner map, unless it has the default size */
	__u64 sized;
};

static __always_inline struct table table_get(__u32 service)
{
	void *map = array_at(&hb_tables, service);
	const struct hb_service *head;
	__u64 sized = 1;

	if (likely(map)) {
		head = array_at(map, 0);
		/* Merged with the lookup below, this one would not be inlined. */
		opaque(head);
		return (struct table){ head, NULL, false };
	}
	map = array_at(&hb_sized_tables, service);
	opaque(sized);
	return (struct table){ map ? array_at(map, 0) : NULL, map, sized };
}

static __always_inline __u32 table_member(const struct table *table, __u64 slot)
{
	const __u16 *chunk;
	__u32 offset;

	opaque(slot);
	if (likely(!table->sized))
		return likely(slot < HB_TABLE_SLOTS)
			       ? ((const struct hb_table *)table->service)->slots[slot]
			       : 0;
	offset = offsetof(struct hb_table, slots) + slot * sizeof(*chunk);
	chunk = array_at(table->chunks, offset / HB_CHUNK_SIZE);
	return chunk ? chunk[offset % HB_CHUNK_SIZE / sizeof(*chunk)] : 0;
}

static __always_inline int schedule_and_send(struct xdp_md *ctx, __u32 service,
					     const struct hb_tuple *tuple, __u32 kind, __u32 length)
{
	__u64 hash = hb_hash_tuple(&root.secret, tuple);
	const struct datagram inner = { .length = length, .entropy = hash, .ipv6 = tuple->ipv6 };
	struct table table = table_get(service);
	const struct hb_member *member;
	bool tracked;
	__u32 slot;
	__u32 word;
	__u32 id;

	if (unlikely(!table.service))
		return DROP(NO_SERVICE);
	tracked = table.service->flags & (HB_SERVICE_TRACK_TCP << (kind & HB_PACKET_UDP));
	if (likely(tracked && kind <= HB_PACKET_UDP)) {
		id = flow_peek(hash);
		member = array_at(&hb_members, id);
		word = member ? READ_ONCE(member->word) : 0;
		if (likely(member && hb_member_keeps(word, service, kind)))
			goto send;
	}
	slot = hb_table_slot(table.service, tuple);
	id = table_member(&table, slot);
	if (tracked && !(kind == HB_PACKET_SYN && flow_can_skip_syn(hb_moved_index(service, slot))))
		id = flow_track(hash, id, service, kind, hb_moved_index(service, slot));
	member = array_at(&hb_members, id);
	if (unlikely(!id || !member))
		return DROP(NO_BACKEND);
	word = READ_ONCE(member->word);
send:
	return send_to_member(ctx, id, member, word, &inner);
}
