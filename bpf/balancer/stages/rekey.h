/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Peers hash flows under one secret, so turning sync on, or changing its key, makes a new flow
 * table. Only a flow's packet tells both of its hashes. This stage then carries its entry over.
 */
#pragma once

#include "balancer/flows/update.h"
#include "balancer/packet_ctx.h"

/* Returns whether the new table has the flow now. */
__noinline int flow_carry_over(__u64 hash, __u64 entry)
{
	int room;

	if (!config.rekeying || flow_find_current(hash).at)
		return true;
	room = flow_find_room(hash);
	/* As for UDP, no sequence number is kept. */
	return room >= 0 && !flow_insert(hash, HB_PACKET_UDP, entry, room);
}

__noinline int stage_rekey(struct packet_ctx *pkt)
{
	struct hb_tuple tuple;
	struct place old;

	if (!pkt || !config.rekeying)
		return STEP_NEXT;
	tuple = packet_tuple(pkt);
	pkt->hash = hb_hash_tuple(&config.old_flow_secret, &tuple);
	old = flow_find_old(READ_ONCE(pkt->hash));
	if (!old.at)
		return STEP_NEXT;
	tuple = packet_tuple(pkt);
	if (flow_carry_over(hb_hash_tuple(&config.flow_secret, &tuple), old.entry))
		__sync_bool_compare_and_swap(old.at, old.entry, 0);
	return STEP_NEXT;
}
