/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The stage that brings a session up to date. */
#pragma once

#include "balancer/flows/changes.h"
#include "balancer/flows/state.h"
#include "balancer/nat/sessions.h"
#include "balancer/nat/tcp.h"
#include "balancer/nat/udp.h"

/* Sends requests down the fast path while a stamp lasts, if they can change nothing. */
static __always_inline void request_renew(const struct xdp_md *ctx, const struct packet_ctx *pkt,
					  const struct nat_ctx *nat)
{
	const __u32 flags = HB_SESSION_ESTABLISHED | HB_SESSION_RESET | HB_SESSION_PROXY_DUE;
	struct hb_request *request = request_at(nat->request_place);
	const void *eth = frame_holding(ctx, ETH_HLEN);
	__u64 value = hb_request_pack(&nat->session, pkt->backend);

	if (!request || !eth)
		return;
	/* A SYN may turn out to begin another connection, whose handshake must be seen. */
	if ((nat->session.word & flags) == HB_SESSION_ESTABLISHED && !nat_is_syn(nat) &&
	    !(nat->session.traits & HB_SESSION_BY_DETOUR))
		value |= request_stamp(
			ctx, eth, pkt->tags, nat->hash,
			backend_get(pkt->backend)->idle[nat->session.word & HB_SESSION_UDP]);
	if (value != nat->request_value)
		__sync_bool_compare_and_swap(&request->value, nat->request_value, value);
}

/* Gives the change in the low half, and what it clears in the high one. */
__noinline __u64 nat_follow(const struct packet_ctx *pkt, struct nat_ctx *nat)
{
	struct change change;

	if (!pkt || !nat || !nat_is_on())
		return 0;
	if (!nat_is_tcp(nat))
		change = udp_follow(pkt, nat);
	else
		change = pkt->is_reply ? tcp_follow_reply(nat) : tcp_follow_request(pkt, nat);
	return (__u64)change.clear << 32 | change.set;
}

static __always_inline void session_store_seqs(const struct nat_ctx *nat, __u32 client_seq,
					       __u32 awaited_seq)
{
	struct hb_session *session = session_at(nat->place);

	/* Only what this packet has changed, since the other direction may be at it too. */
	if (session && nat->session.client_seq != client_seq)
		session->client_seq = nat->session.client_seq;
	if (session && nat->session.awaited_seq != awaited_seq)
		session->awaited_seq = nat->session.awaited_seq;
}

__noinline int stage_nat_track(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct nat_ctx *nat = nat_ctx_get(pkt);
	__u32 awaited_seq;
	__u32 client_seq;
	__u32 before;
	__u64 change;
	__u64 clear;
	__u64 set;

	if (!nat || !nat->tracked)
		return STEP_NEXT;
	client_seq = nat->session.client_seq;
	awaited_seq = nat->session.awaited_seq;
	change = nat_follow(pkt, nat);
	session_store_seqs(nat, client_seq, awaited_seq);
	set = (__u16)change;
	clear = change >> 32 | HB_SESSION_FOREIGN;
	if (set & HB_SESSION_ESTABLISHED && nat_is_tcp(nat))
		handshake_note_completed(pkt->backend);
	/*
	 * A flood's sessions must age, though the backend repeats its SYN-ACKs. And one that is
	 * reset keeps the time of that, by which a later reply shows that the backend goes on.
	 */
	if (set & ~nat->session.word ||
	    nat->session.word & (HB_SESSION_QUERIES | HB_SESSION_FOREIGN) ||
	    ((nat->session.word & ~clear & (HB_SESSION_ESTABLISHED | HB_SESSION_RESET)) ==
		     HB_SESSION_ESTABLISHED &&
	     hb_session_age(nat->session.word, nat->now) >= HB_NAT_SECOND)) {
		set |= hb_session_pack(nat->now, 0, 0);
		clear |= hb_session_pack(~0, 0, 0);
	}
	before = nat->opened ? 0 : nat->session.word;
	session_change(nat->place, &nat->session, set, clear);
	if (sync_is_on() && before != (__u32)nat->session.word &&
	    hb_session_is_shared(nat->session.word))
		change_mark_session(nat->place - 1);
	if (!pkt->is_reply)
		request_renew(ctx, pkt, nat);
	return STEP_NEXT;
}
