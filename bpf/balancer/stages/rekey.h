/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Peers hash flows under one secret, so turning sync on, or changing its key, changes every flow's
 * hash. Only a flow's packet tells both the old and the new. This stage then moves its entry.
 */
#pragma once

#include "balancer/flows/update.h"
#include "balancer/packet_ctx.h"

/* Returns whether the flow has an entry under that hash now. */
static __always_inline bool flow_carry_over(__u64 hash, __u64 entry)
{
	int room;

	if (flow_find_current(hash).at)
		return true;
	room = flow_find_room(hash);
	/* As for UDP, no sequence number is kept. */
	return room >= 0 && !flow_insert(hash, HB_PACKET_UDP, entry, room);
}

/* For a secret that has come back. Its entries are in place, but have lost their notes. */
__noinline int flow_note_again(__u64 hash)
{
	const struct hb_note_set *set = array_at(&hb_notes, flow_bucket(hash) / 2);
	struct place place;

	if (!config.rekeying || !sync_is_on() || !set)
		return 0;
	place = flow_find_current(hash);
	opaque(place.position);
	if (place.at && (set->notes[place.position % HB_SET_ENTRIES] ^ hb_note_new(hash)) >> 32)
		flow_note(hash, place.position);
	return 0;
}

__noinline int flow_rekey(__u64 former_hash, __u64 hash)
{
	struct place place;

	if (!config.rekeying)
		return 0;
	place = flow_find_current(former_hash);
	if (!place.at && config.old_buckets)
		place = flow_find_old(former_hash);
	if (place.at && flow_carry_over(hash, place.entry))
		__sync_bool_compare_and_swap(place.at, place.entry, 0);
	return 0;
}

/* Under that former secret; or beyond the last of them, under the present one. */
__noinline __u64 packet_hash_under(const struct packet_ctx *pkt, __u64 secret)
{
	const volatile struct hb_key *key = &config.flow_secret;
	struct hb_tuple tuple;

	if (!pkt || !config.rekeying)
		return 0;
	tuple = packet_tuple(pkt);
	if (secret < HB_FORMER_SECRETS) {
		opaque(secret);
		key = &config.former_secrets[secret % HB_FORMER_SECRETS];
	}
	return hb_hash_tuple(key, &tuple);
}

__noinline int stage_rekey(const struct packet_ctx *pkt)
{
	const __u64 hash = packet_hash_under(pkt, HB_FORMER_SECRETS);

#pragma nounroll
	for (__u32 secret = 0; secret < config.rekeying; secret++) {
		const __u64 former_hash = packet_hash_under(pkt, secret);

		if (former_hash == hash)
			flow_note_again(hash);
		else
			flow_rekey(former_hash, hash);
	}
	return STEP_NEXT;
}
