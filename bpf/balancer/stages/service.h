/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finds the service that has the flow's VIP, protocol and port. */
#pragma once

#include "balancer/packet_ctx.h"
#include "balancer/service_lookup.h"

__noinline int stage_service(struct packet_ctx *pkt)
{
	struct hb_vip_match match;
	struct hb_tuple tuple;

	if (!pkt)
		return STEP_PASS;
	tuple = packet_tuple(pkt);
	if (vip_lookup(&match, tuple.destination, tuple.ipv6))
		pkt->service = hb_service_find(&match, tuple.protocol, tuple.ports >> 16);
	if (pkt->service)
		return STEP_NEXT;
	/* A reply that has come too late. */
	return packet_drop(pkt, nat_may_reply(tuple.source, tuple.ipv6) ? HB_DROP_NO_SESSION
									: HB_DROP_NO_SERVICE);
}
