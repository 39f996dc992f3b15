/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Chooses a backend, or 0 if there is none: an established flow's own, or else the table's. */
#pragma once

#include "balancer/flow_table.h"
#include "balancer/packet_ctx.h"

/* Under second chance. Any packet needs its slot's hops, also one of an established flow. */
static __always_inline __u32 select_with_hops(struct packet_ctx *pkt, const struct hb_tuple *tuple)
{
	const struct hb_hop_list *hops =
		table_find_hops(pkt->service & HB_LISTED_ID, tuple, &pkt->table_slot);

	if (!hops)
		return 0;
	header_copy(&pkt->hops, hops, sizeof(*hops));
	pkt->has_hops = true;
	/* When no backend takes new flows, some may still have old ones. */
	return hops->backends[0] || pkt->kind == HB_PACKET_SYN ? hops->backends[0]
							       : hops->backends[1];
}

/* With hops only a SYN makes an entry, so another packet has nothing to track without one. */
static __always_inline bool select_may_track(const struct packet_ctx *pkt)
{
	bool current;

	return !(pkt->service & HB_LISTED_HOPS) || pkt->kind == HB_PACKET_SYN ||
	       flow_locate(pkt->hash, &current).at;
}

__noinline int stage_select(struct packet_ctx *pkt)
{
	struct hb_tuple tuple;
	struct choice choice;
	__u32 established;
	__u32 word;

	if (!pkt)
		return STEP_PASS;
	tuple = packet_tuple(pkt);
	pkt->hash = hb_hash_tuple(&config.secret, &tuple);
	established = flow_established(pkt->hash, pkt->service, pkt->kind, &word);
	if (pkt->service & HB_LISTED_HOPS)
		pkt->backend = select_with_hops(pkt, &tuple);
	if (established) {
		pkt->backend = established;
		return STEP_NEXT;
	}
	if (!pkt->has_hops) {
		choice = table_choose(pkt->service & HB_LISTED_ID, &tuple);
		pkt->table_slot = choice.slot;
		pkt->backend = choice.backend;
	}
	pkt->needs_tracking = pkt->service & HB_LISTED_TRACKED && select_may_track(pkt);
	return STEP_NEXT;
}
