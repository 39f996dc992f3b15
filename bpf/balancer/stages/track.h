/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Lets the flow's entry overrule the table's choice, and brings the entry up to date. */
#pragma once

#include "balancer/flows/schedule.h"
#include "balancer/packet_ctx.h"

__noinline int stage_track(struct packet_ctx *pkt)
{
	__u32 service;
	__u64 event;

	if (!pkt)
		return STEP_PASS;
	service = pkt->service & HB_LISTED_ID;
	event = pkt->event | event_pack((__u16)pkt->backend, 0, 0);
	if (pkt->service & HB_LISTED_HOPS)
		event = event_with_hops(event);
	if (event & HB_PACKET_FOLLOWER)
		pkt->backend =
			flow_look_up(pkt->hash, service, event & HB_PACKET_UDP) ?: pkt->backend;
	else
		pkt->backend = flow_track(pkt->hash, event, service);
	return STEP_NEXT;
}
