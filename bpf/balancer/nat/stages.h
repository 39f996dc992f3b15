/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* NAT's stages in their order, as parts of the pipeline. */
#pragma once

#include "balancer/nat/direct.h"
#include "balancer/nat/find.h"
#include "balancer/nat/icmp.h"
#include "balancer/nat/open.h"
#include "balancer/nat/proxy.h"
#include "balancer/nat/proxy_header.h"
#include "balancer/nat/route.h"
#include "balancer/nat/track.h"
#include "balancer/nat/translate.h"
#include "balancer/policies/least.h"

/* Other CPUs may take a place between the search and the claim. */
#define OPEN_TRIES 3

/* Opens a session to `pkt->backend`. Gives STEP_SESSION if it has. */
static __always_inline int nat_run_open(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct nat_ctx *nat = nat_ctx_get(pkt);
	int step = stage_nat_draft(pkt);

	if (!step && nat && nat->session.word & HB_SESSION_PROXY_DUE)
		step = stage_proxy_header(pkt);
#pragma nounroll
	for (int try = 0; try < OPEN_TRIES && !step; try++) {
		step = stage_nat_place(pkt);
		if (!step && !vacancy_is_hosts(ctx, nat))
			step = stage_nat_open(pkt);
	}
	return step ?: packet_drop(pkt, HB_DROP_NAT_SESSIONS_FULL);
}

/* For a packet that has its session, and its headers in the first buffer. */
static __always_inline int nat_run_session(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	const struct nat_ctx *nat = nat_ctx_get(pkt);
	int step = stage_nat_route(ctx, pkt);

	if (step || !nat)
		return step;
	if (pkt->icmp_error)
		return stage_nat_error(ctx, pkt) ?: stage_nat_quote(ctx, pkt) ?: stage_nat_wrap_quote(ctx, pkt);
	if (nat->session.proxy_size && pkt->is_reply)
		step = stage_proxy_reply(pkt);
	if (policy_is_on(HB_TABLE_LOADS) && !nat->opened)
		pkt->counted = session_connection(pkt, nat);
	step = step ?: stage_nat_track(ctx, pkt);
	if (policy_is_on(HB_TABLE_LOADS) && !step)
		step = stage_count_session(pkt);
	if (!step && nat->session.proxy_size)
		step = stage_proxy_shift(pkt);
	step = step ?: stage_nat_fit(ctx, pkt);
	if (!step && nat->edit)
		step = stage_proxy_header(pkt) ?: stage_proxy_edit(ctx, pkt);
	return step ?: stage_nat_translate(ctx, pkt);
}
