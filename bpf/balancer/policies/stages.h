/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The policies' stages in their order, as parts of the pipeline. */
#pragma once

#include "balancer/policies/filter.h"
#include "balancer/policies/least.h"
#include "balancer/policies/limit.h"
#include "balancer/policies/persist.h"
#include "balancer/policies/quic.h"

static __always_inline bool packet_has_policies(const struct packet_ctx *pkt)
{
	return policies_are_on() && pkt->service & HB_LISTED_POLICIES;
}

/* For a packet whose flow has been recognised. They may overrule the table's choice. */
static __always_inline int policies_run(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	const int step = pkt->service & HB_LISTED_LIMITED ? stage_limit(pkt) : STEP_NEXT;

	if (step)
		return step;
	if (pkt->service & HB_LISTED_QUIC)
		stage_quic(ctx, pkt);
	if (pkt->service & HB_LISTED_PERSIST)
		stage_persist(pkt);
	if (pkt->service & HB_LISTED_LEAST)
		stage_balance(pkt);
	return pkt->is_stranger ? stage_remember(pkt) : STEP_NEXT;
}

/* Under direct return, before the flow is looked for. */
static __always_inline int policies_admit(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	if (likely(!(pkt->service & (HB_LISTED_FILTERED | HB_LISTED_POLICIES))))
		return STEP_NEXT;
	stage_exempt(ctx, pkt);
	return pkt->service & HB_LISTED_FILTERED ? stage_filter(pkt) : STEP_NEXT;
}

/*
 * For a request under NAT, given the step that finding its session ended in. What is the host's own
 * stays so, such as the answers to its checks. A client that is kept out gets no reset.
 */
static __always_inline int policies_run_nat(struct xdp_md *ctx, struct packet_ctx *pkt, int step)
{
	if (step != STEP_PASS && pkt->service & HB_LISTED_FILTERED && stage_filter(pkt))
		return STEP_DROP;
	if (!packet_has_policies(pkt) || (step && step != STEP_SESSION))
		return step;
	packet_recognise_session(pkt, step == STEP_SESSION);
	return policies_run(ctx, pkt) ?: pkt->bound ? STEP_SESSION : STEP_NEXT;
}
