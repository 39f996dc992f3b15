/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `persist`: sends all of a client's new flows to one backend, until it has been silent. */
#pragma once

#include "balancer/packet_ctx.h"
#include "balancer/policies/affinity.h"
#include "balancer/table_lookup.h"

__noinline int persist_read_key(const struct packet_ctx *pkt, struct hb_affinity_key *key)
{
	if (pkt && key && policy_is_on(HB_TABLE_CLIENTS))
		hb_client_key(key, &pkt->ip.source, policy_get(pkt->service), pkt->service);
	return 0;
}

/*
 * For the fast path: whether another packet would leave the client's entry as it is. The address
 * is in two halves, as it lies in the packet.
 */
__noinline int persist_is_current(__u32 service, __u64 first, __u64 second, __u32 family)
{
	const struct hb_addr client = { { first, first >> 32, second, second >> 32 }, family };
	const struct hb_affinity_set *set;
	struct hb_affinity_key key;
	__s64 position;
	__u64 hash;
	__u64 word;

	if (!policy_is_on(HB_TABLE_CLIENTS))
		return false;
	hb_client_key(&key, &client, policy_get(service), service);
	hash = hb_affinity_hash(&config.secret, &key);
	set = array_at(&hb_clients, hb_hash_reduce(hash, config.policy_sizes[HB_TABLE_CLIENTS]));
	if (!set || (position = affinity_search(set, &key, hash)) < 0)
		return false;
	opaque(position);
	word = READ_ONCE(set->words[(__u64)position % HB_AFFINITY_WAYS]);
	return word & HB_AFFINITY_CONFIRMED && !hb_affinity_age(word, affinity_now());
}

/* By the client alone, so that balancers agree on it, and a full table changes little. */
__noinline int persist_choose(const struct hb_affinity_key *key)
{
	struct hb_tuple tuple;

	if (!key || !policy_is_on(HB_TABLE_CLIENTS))
		return 0;
	tuple = hb_client_tuple(key);
	return table_choose(key->service, &tuple).backend;
}

/* Any packet keeps its client's entry alive, but an open flow stays where it is. */
__noinline int stage_persist(struct packet_ctx *pkt)
{
	struct hb_affinity_key key = { 0 };
	__u32 backend;

	if (!pkt || !policy_is_on(HB_TABLE_CLIENTS))
		return STEP_NEXT;
	persist_read_key(pkt, &key);
	backend = affinity_follow(&key, event_kind(pkt->event));
	pkt->is_stranger = !backend && !(pkt->event & HB_PACKET_FOLLOWER);
	if (pkt->bound || pkt->is_placed)
		return STEP_NEXT;
	pkt->is_placed = !!backend;
	pkt->backend = backend ?: (__u32)persist_choose(&key);
	return STEP_NEXT;
}

static __always_inline enum hb_affinity_state persist_first_state(const struct packet_ctx *pkt)
{
	if (pkt->event & HB_PACKET_SYN)
		return HB_AFFINITY_OPENING;
	return pkt->bound ? HB_AFFINITY_CONFIRMED : HB_AFFINITY_ONCE;
}

/* For a stranger, once its backend is known. So an open flow restores an entry that is lost. */
__noinline int stage_remember(struct packet_ctx *pkt)
{
	struct hb_affinity_key key = { 0 };
	__u32 backend;

	if (!pkt || !policy_is_on(HB_TABLE_CLIENTS))
		return STEP_NEXT;
	persist_read_key(pkt, &key);
	backend = affinity_bind(&key, backend_index(pkt->bound ?: pkt->backend),
				persist_first_state(pkt));
	if (!pkt->bound && !pkt->is_placed)
		pkt->backend = backend;
	return STEP_NEXT;
}
