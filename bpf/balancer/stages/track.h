/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Lets the flow's entry overrule the table's choice, and brings the entry up to date. */
#pragma once

#include "balancer/flow_table.h"
#include "balancer/packet_ctx.h"

__noinline int stage_track(struct packet_ctx *pkt)
{
	if (!pkt)
		return STEP_PASS;
	if (pkt->kind & HB_PACKET_FOLLOWER)
		pkt->backend = flow_look_up(pkt->hash, pkt->service & HB_LISTED_ID,
					    pkt->kind & HB_PACKET_UDP)
				       ?: pkt->backend;
	else
		pkt->backend =
			flow_schedule(pkt->hash, (struct choice){ pkt->table_slot, pkt->backend },
				      pkt->service, pkt->kind);
	return STEP_NEXT;
}
