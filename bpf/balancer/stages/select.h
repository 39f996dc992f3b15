/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Chooses a backend, or 0 if there is none: an established flow's own, or else the table's. */
#pragma once

#include "balancer/flows/schedule.h"
#include "balancer/packet_ctx.h"
#include "balancer/table_lookup.h"

/* Under second chance. Any packet needs its slot's hops, also one of an established flow. */
static __always_inline __u32 select_with_hops(struct packet_ctx *pkt, const struct hb_tuple *tuple)
{
	const struct hb_hop_list *hops = table_find_hops(pkt->service & HB_LISTED_ID, tuple);

	if (!hops)
		return 0;
	header_copy(&pkt->hops, hops, sizeof(*hops));
	pkt->has_hops = true;
	return hops->backends[0];
}

__noinline int stage_select(struct packet_ctx *pkt)
{
	struct hb_tuple tuple;
	__u32 established;

	if (!pkt)
		return STEP_PASS;
	tuple = packet_tuple(pkt);
	pkt->hash = hb_hash_tuple(&config.flow_secret, &tuple);
	established = pkt->service & HB_LISTED_TRACKED
			      ? flow_established(pkt->hash, pkt->event, pkt->service)
			      : 0;
	if (pkt->service & HB_LISTED_HOPS)
		pkt->backend = select_with_hops(pkt, &tuple);
	if (established) {
		pkt->backend = established;
		return STEP_NEXT;
	}
	if (pkt->local_backend)
		pkt->backend = pkt->local_backend;
	else if (!pkt->has_hops)
		pkt->backend = table_choose(pkt->service & HB_LISTED_ID, &tuple).backend;
	pkt->needs_tracking = !!(pkt->service & HB_LISTED_TRACKED);
	return STEP_NEXT;
}
