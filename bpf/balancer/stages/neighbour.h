/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Answers ARP and neighbour solicitation for VIPs, and passes the rest of both. */
#pragma once

#include "balancer/arp_nd.h"

__noinline int stage_neighbour(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	if (!pkt)
		return STEP_PASS;
	return pkt->type == PACKET_ARP ? (int)arp_answer(ctx, pkt) : nd_answer(ctx, pkt);
}
