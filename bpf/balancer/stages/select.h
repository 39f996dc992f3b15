/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Chooses a backend, or 0 if there is none: an established flow's own, or else the table's. */
#pragma once

#include "balancer/flow_table.h"
#include "balancer/hop_list.h"
#include "balancer/packet_ctx.h"

__noinline int stage_select(struct packet_ctx *pkt)
{
	struct hb_tuple tuple;
	struct choice choice;
	__u32 word;

	if (!pkt)
		return STEP_PASS;
	tuple = packet_tuple(pkt);
	pkt->hash = hb_hash_tuple(&config.secret, &tuple);
	pkt->backend = flow_established(pkt->hash, pkt->service, pkt->kind, &word);
	/* Hops are listed by slot, so they need the table even then. */
	if (pkt->backend && !(pkt->service & HB_LISTED_HOPS))
		return STEP_NEXT;
	choice = table_choose(pkt->service & HB_LISTED_ID, &tuple);
	pkt->table_slot = choice.slot;
	if (pkt->backend)
		return STEP_NEXT;
	pkt->backend = choice.backend;
	if (!choice.backend && pkt->service & HB_LISTED_HOPS && pkt->kind != HB_PACKET_SYN)
		pkt->backend = hop_list_first_hop(pkt->service & HB_LISTED_ID, choice.slot);
	pkt->needs_tracking = !!(pkt->service & HB_LISTED_TRACKED);
	return STEP_NEXT;
}
