/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Runs the stages, which can deal with any frame. Each is a global function over the packet's
 * context, so the verifier checks it once and on its own. No stage calls another, so a new one does
 * not deepen the stack.
 */
#pragma once

#include "balancer/capture.h"
#include "balancer/nat/stages.h"
#include "balancer/policies/stages.h"
#include "balancer/stages/fragment.h"
#include "balancer/stages/icmp.h"
#include "balancer/stages/neighbour.h"
#include "balancer/stages/oversize.h"
#include "balancer/stages/parse.h"
#include "balancer/stages/peek.h"
#include "balancer/stages/pull.h"
#include "balancer/stages/reject.h"
#include "balancer/stages/rekey.h"
#include "balancer/stages/rewrite.h"
#include "balancer/stages/select.h"
#include "balancer/stages/service.h"
#include "balancer/stages/track.h"
#include "balancer/stages/transmit.h"

/* Answers the packet, or finds the flow of one that has no ports of its own. */
static __always_inline int pipeline_run_type(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	int step;

	switch (pkt->type) {
	case PACKET_TRANSPORT:
		return STEP_NEXT;
	case PACKET_FRAGMENT:
		return stage_fragment(ctx, pkt);
	case PACKET_ICMP:
		/* A neighbour that checks its entry sends the solicitation to the VIP itself. */
		step = ip_is_ipv6(&pkt->ip) && !pkt->to_pull ? stage_neighbour(ctx, pkt)
							     : STEP_PASS;
		return step == STEP_PASS ? stage_icmp(ctx, pkt) : step;
	default:
		return stage_neighbour(ctx, pkt);
	}
}

/* Finds the packet's service; or its NAT session, if it is to none. */
static __always_inline int pipeline_classify(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	int step = stage_parse(ctx, pkt);

	step = step ?: pipeline_run_type(ctx, pkt);
	if (!step && nat_is_on())
		step = stage_nat_reply(ctx, pkt);
	if (!step && !pkt->service) {
		step = stage_service(pkt);
		if (step && pkt->local && nat_is_on())
			step = stage_nat_direct(ctx, pkt);
	}
	/* What no service claims is the host's, if it has the address. */
	return step == STEP_DROP && pkt->local ? STEP_PASS : step;
}

static __always_inline int pipeline_forward_direct(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	int step = policies_admit(ctx, pkt);

	if (!step && config.rekeying)
		step = stage_rekey(pkt);
	step = step ?: stage_select(pkt);
	if (!step && packet_has_policies(pkt))
		step = stage_recognise(pkt) ?: policies_run(ctx, pkt);
	if (!step && pkt->needs_tracking)
		step = stage_track(pkt);
	if (policy_is_on(HB_TABLE_LOADS) && !step && pkt->needs_tracking &&
	    pkt->service & HB_LISTED_LEAST)
		step = stage_count_flow(pkt);
	step = step ?: stage_rewrite(ctx, pkt);
	return unlikely(step == STEP_PULL) ? stage_pull(ctx, pkt) ?: stage_rewrite(ctx, pkt) : step;
}

/* `step` is what classifying gave. */
static __always_inline int pipeline_forward_nat(struct xdp_md *ctx, struct packet_ctx *pkt,
						int step)
{
	if (pkt->service & HB_LISTED_NAT)
		step = policies_run_nat(ctx, pkt, stage_nat_request(ctx, pkt) ?: stage_select(pkt));
	step = step ?: nat_run_open(ctx, pkt);
	if (step != STEP_SESSION)
		return step;
	return (pkt->to_pull ? stage_pull(ctx, pkt) : STEP_NEXT) ?: nat_run_session(ctx, pkt);
}

static __always_inline int pipeline_run_stages(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	int step = pipeline_classify(ctx, pkt);

	if (nat_is_on() &&
	    (step == STEP_SESSION || (!step && (pkt->backend || pkt->service & HB_LISTED_NAT))))
		step = pipeline_forward_nat(ctx, pkt, step);
	else if (!step)
		step = pipeline_forward_direct(ctx, pkt);
	step = step ?: stage_transmit(ctx, pkt);
	return step == STEP_OVERSIZE ? stage_oversize(ctx, pkt) : step;
}

static __always_inline int pipeline_reject(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	int step = stage_reject(ctx, pkt);

	return step == STEP_PULL ? stage_pull(ctx, pkt) ?: stage_reject(ctx, pkt) : step;
}

/* A frame that goes to the stack, or back to its sender, gets its tags back. */
static __always_inline int pipeline_restore_tags(struct xdp_md *ctx, struct packet_ctx *pkt,
						 int step)
{
	if (!pkt->tags || (step != STEP_PASS && !step_replies(step)) || vlan_push(ctx, pkt->tags))
		return step;
	return packet_drop(pkt, HB_DROP_NO_HEADROOM);
}

static __always_inline int pipeline_action(const struct packet_ctx *pkt, enum step step)
{
	switch (step) {
	case STEP_TX:
	case STEP_REPLY:
		return XDP_TX;
	case STEP_REJECT:
		count_drop(pkt->drop);
		return XDP_TX;
	case STEP_REDIRECT:
		return XDP_REDIRECT;
	case STEP_PASS:
		return XDP_PASS;
	case STEP_SLOW_PATH:
		return XDP_DROP;
	default:
		return count_drop(pkt->drop);
	}
}

/* Gives the XDP action. */
static __always_inline int pipeline_finish(struct xdp_md *ctx, struct packet_ctx *pkt, int step)
{
	step = pipeline_restore_tags(ctx, pkt, step);
	if (unlikely(pkt->pulled) &&
	    (step == STEP_TX || step == STEP_REDIRECT || step_replies(step)))
		stage_trim(ctx);
	if (pkt->captured || (step == STEP_DROP && capture_is_on() && capture_copy(ctx, pkt->tags)))
		capture_end(pkt, step);
	return pipeline_action(pkt, step);
}

/* Gives the XDP action. `tags` have been taken off the frame; `service` is 0 unless it is known. */
__noinline int pipeline_run(struct xdp_md *ctx, __u64 tags, __u32 service)
{
	struct packet_ctx *pkt = packet_ctx_begin(ctx);
	int step;

	/* Only the daemon reads this map, but it lasts only if the program names it. */
	asm volatile("" : : "r"(&hb_services));
	if (!pkt)
		return XDP_PASS;
	pkt->captured = capture_is_on() && capture_begin(ctx, tags, service);
	pkt->tags = tags;
	pkt->service = service;
	/* The fast path finds a service only where the first buffer has the ports. */
	step = !service && frame_is_split(ctx) ? stage_peek(ctx, pkt) : STEP_NEXT;
	if (unlikely(step == STEP_PULL))
		step = stage_pull(ctx, pkt);
	else if (!step && !tags && !pkt->to_pull)
		pkt->tags = vlan_strip_any(ctx);
	step = step ?: pipeline_run_stages(ctx, pkt);
	if (unlikely(step == STEP_NO_BACKEND)) {
		/* Other drops are copied afterwards, but this frame may become its own answer. */
		pkt->captured = pkt->captured || (capture_is_on() && capture_copy(ctx, pkt->tags));
		step = pipeline_reject(ctx, pkt);
	}
	return pipeline_finish(ctx, pkt, step);
}

/* For a packet that the fast path has tracked, which must not happen twice, but cannot send. */
__noinline int pipeline_resume(struct xdp_md *ctx, __u64 tags, __u32 backend, __u32 length,
			       __u32 hash)
{
	const struct ethhdr *eth = frame_holding(ctx, ETH_HLEN);
	struct packet_ctx *pkt = packet_ctx_begin(ctx);
	int step;

	if (!pkt || !eth)
		return XDP_PASS;
	pkt->tags = tags;
	pkt->backend = backend;
	pkt->service = backend_get(backend)->word >> HB_BACKEND_SERVICE_SHIFT;
	pkt->hash = hash;
	pkt->ip.length = length;
	pkt->ip.source.family = frame_type(eth) == ip_ethertype(true) ? HB_IPV6 : HB_IPV4;
	step = stage_rewrite(ctx, pkt) ?: stage_transmit(ctx, pkt);
	/* Only this rare case needs the rest of the headers. */
	if (step == STEP_OVERSIZE)
		step = stage_parse(ctx, pkt) ?: stage_oversize(ctx, pkt);
	return pipeline_finish(ctx, pkt, step);
}
