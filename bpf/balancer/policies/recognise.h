/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Tells the policies whether a packet opens a flow, and otherwise which backend its flow has. */
#pragma once

#include "balancer/flows/sequence.h"
#include "balancer/nat/nat_ctx.h"
#include "balancer/policies/maps.h"

/* The flow's entry as it counts for that service, or 0. */
__noinline __u64 flow_entry_in(__u64 hash, __u32 service)
{
	return policies_are_on() ? flow_inherit(flow_entry(hash), service) : 0;
}

__noinline int flow_has_syn(__u64 hash, __u64 event)
{
	const struct place place =
		policies_are_on() ? flow_find_current(hash) : (struct place){ 0 };
	const __u16 *seq = place.at ? seq_at(hash, place.position) : NULL;

	return seq && hb_flow_state(place.entry) == HB_FLOW_OPENING &&
	       *seq == seq_digest(event_seq(event));
}

/* The backend that the entry is a connection of, or 0. */
static __always_inline __u32 flow_connection(__u64 entry)
{
	return hb_flow_phase(entry) == HB_PHASE_OPEN ? hb_flow_backend(entry) : 0;
}

/* After stage_select(). */
__noinline int stage_recognise(struct packet_ctx *pkt)
{
	__u32 service;
	__u64 entry;

	if (!pkt || !policies_are_on())
		return STEP_NEXT;
	service = pkt->service & HB_LISTED_ID;
	if (pkt->needs_tracking) {
		entry = flow_entry_in(pkt->hash, service);
		pkt->counted = flow_connection(entry);
		pkt->reopens =
			hb_flow_is_udp(entry) &&
			!hb_flow_expired(entry, backend_get(hb_flow_backend(entry)), clock_ticks());
		if (hb_flow_holds(entry, backend_get(hb_flow_backend(entry)), service,
				  event_kind(pkt->event), clock_ticks()) &&
		    (!(pkt->event & HB_PACKET_SYN) || flow_has_syn(pkt->hash, pkt->event)))
			pkt->bound = hb_flow_backend(entry);
	} else if (pkt->service & HB_LISTED_TRACKED) {
		pkt->bound = pkt->backend;
	}
	pkt->opens = !pkt->bound && pkt->event & (HB_PACKET_SYN | HB_PACKET_UDP) &&
		     !(pkt->event & HB_PACKET_FOLLOWER);
	return STEP_NEXT;
}

/* Under NAT. A SYN for an open session may begin another connection, if the backend takes it. */
static __always_inline void packet_recognise_session(struct packet_ctx *pkt, bool has_session)
{
	const struct nat_ctx *nat = nat_ctx_get(pkt);

	pkt->bound = has_session ? pkt->backend : 0;
	pkt->reopens = nat && nat->place && !nat_is_tcp(nat);
	pkt->opens = !has_session ||
		     (nat && nat_is_syn(nat) && nat->session.word & HB_SESSION_ESTABLISHED);
}
