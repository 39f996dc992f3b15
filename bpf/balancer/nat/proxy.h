/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * PROXY protocol with no lasting change to sequence numbers. The SYN's is lowered by the header's
 * size, and the header fills that gap. XDP cannot make a packet of its own, so until the backend
 * has acknowledged the header, the client's segments carry it or are replaced by it.
 */
#pragma once

#include "balancer/counters.h"
#include "balancer/nat/sessions.h"
#include "balancer/nat/sums.h"
#include "balancer/nat/tcp.h"

/* A segment that grew beyond this might meet a narrow hop, of which its sender could not learn. */
#define PROXY_SEGMENT_MAX 536
#define PROXY_PASSED_MAX 64

static __always_inline void tcp_set_seq(struct nat_ctx *nat, __u32 seq)
{
	nat->transport.tcp.seq = bpf_htonl(seq);
}

/* The count need not be exact: one too many only leaves a reset for the next segment to draw. */
static __always_inline void proxy_count_passed(const struct nat_ctx *nat, int change)
{
	struct hb_session *session = session_at(nat->place);

	if (session && session->proxy_passed + change <= PROXY_PASSED_MAX)
		session->proxy_passed = nat->session.proxy_passed + change;
}

/* For a segment that is no SYN, while the header is due. */
static __always_inline struct change proxy_follow_request(const struct packet_ctx *pkt,
							  struct nat_ctx *nat)
{
	const struct hb_session *session = &nat->session;
	const __u32 gap = session->client_seq - session->proxy_size;
	const bool sent = session->word & HB_SESSION_PROXY_SENT;
	const bool first = tcp_seq(nat) == session->client_seq;

	if (nat->transport.tcp.rst && first && !sent)
		tcp_set_seq(nat, gap);
	if (nat->transport.tcp.rst || !(session->word & HB_SESSION_ESTABLISHED))
		return (struct change){ 0 };
	nat->edit = DATA_AFTER_PROXY;
	if (!first || nat_payload_size(pkt) + session->proxy_size > PROXY_SEGMENT_MAX) {
		if (sent) {
			nat->edit = DATA_KEPT;
			proxy_count_passed(nat, 1);
			return (struct change){ 0 };
		}
		/* The client will send its data again. */
		nat->edit |= DATA_DROPPED;
		nat->transport.tcp.fin = false;
	}
	tcp_set_seq(nat, gap);
	return (struct change){ .set = HB_SESSION_PROXY_SENT };
}

/* Likewise. The client must not see an acknowledgement from within the gap. */
static __always_inline struct change proxy_follow_reply(struct nat_ctx *nat)
{
	const struct hb_session *session = &nat->session;
	const __u32 ahead = tcp_ack(nat) - session->client_seq;

	if (!nat->transport.tcp.ack)
		return (struct change){ 0 };
	if (ahead < SEQ_IN_FLIGHT && session->word & HB_SESSION_ESTABLISHED)
		return (struct change){ .clear = HB_SESSION_PROXY };
	if (-ahead > session->proxy_size)
		return (struct change){ 0 };
	nat->transport.tcp.ack_seq = bpf_htonl(session->client_seq);
	return (struct change){ .clear = HB_SESSION_PROXY_SENT };
}

/* A backend that has sent a SYN cookie resets any first segment but the header. */
static __always_inline bool proxy_was_overtaken(const struct nat_ctx *nat)
{
	return nat->transport.tcp.rst && !nat->transport.tcp.ack && nat->session.proxy_passed;
}

/* Before the session is brought up to date, which must see the client's numbers. */
__noinline int stage_proxy_reply(struct packet_ctx *pkt)
{
	struct nat_ctx *nat = nat_ctx_get(pkt);

	if (!nat || !nat->tracked || !(nat->session.word & HB_SESSION_PROXY_DUE) ||
	    nat->transport.tcp.syn)
		return STEP_NEXT;
	if (proxy_was_overtaken(nat)) {
		proxy_count_passed(nat, -1);
		session_change(nat->place, &nat->session, 0, HB_SESSION_PROXY_SENT);
		return packet_drop(pkt, HB_DROP_PROXY_OVERTAKEN);
	}
	session_change(nat->place, &nat->session, 0, proxy_follow_reply(nat).clear);
	return STEP_NEXT;
}

/* Afterwards: shifts a handshake's numbers, and says in `nat->edit` what else is to be done. */
__noinline int stage_proxy_shift(struct packet_ctx *pkt)
{
	struct nat_ctx *nat = nat_ctx_get(pkt);
	struct change change;

	if (!nat)
		return STEP_NEXT;
	if (!pkt->is_reply && ip_is_fragment(&pkt->ip) &&
	    (nat->transport.tcp.syn || nat->session.word & HB_SESSION_PROXY_DUE))
		return packet_drop(pkt, HB_DROP_UNTRANSLATABLE);
	if (!nat->tracked)
		return STEP_NEXT;
	if (nat->transport.tcp.syn && pkt->is_reply) {
		nat->transport.tcp.ack_seq = bpf_htonl(tcp_ack(nat) + nat->session.proxy_size);
	} else if (nat->transport.tcp.syn) {
		tcp_set_seq(nat, tcp_seq(nat) - nat->session.proxy_size);
		/* TCP Fast Open's would land in the gap. */
		nat->edit = nat_data_size(pkt, nat) ? DATA_DROPPED : DATA_KEPT;
	} else if (!pkt->is_reply && nat->session.word & HB_SESSION_PROXY_DUE) {
		change = proxy_follow_request(pkt, nat);
		session_change(nat->place, &nat->session, change.set, change.clear);
	}
	return STEP_NEXT;
}

/* Puts the header between TCP's and the data, over the IP header, which is to be replaced. */
static __always_inline bool proxy_insert(struct xdp_md *ctx, struct nat_ctx *nat, __u32 start)
{
	const __u32 size = nat->transport.tcp.doff * 4;

	return frame_load(ctx, start, nat->scratch, size, sizeof(nat->scratch)) &&
	       !bpf_xdp_adjust_head(ctx, -nat->proxy_size) &&
	       frame_store(ctx, start, nat->scratch, size, sizeof(nat->scratch)) &&
	       frame_store(ctx, start + size, nat->proxy, nat->proxy_size, sizeof(nat->proxy));
}

/* Carries out `nat->edit`. The data's sum is taken out and put back, so damage still shows. */
__noinline int stage_proxy_edit(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct nat_ctx *nat = nat_ctx_get(pkt);
	__u32 start;
	__u32 size;
	__u16 data;

	if (!nat)
		return STEP_NEXT;
	start = ETH_HLEN + pkt->ip.header_size;
	size = nat_data_size(pkt, nat);
	data = frame_sum(ctx, start + nat->transport.tcp.doff * 4, size);
	nat->sum += data;
	if (nat->edit & DATA_DROPPED) {
		pkt->ip.length -= size;
		data = 0;
	}
	if (!(nat->edit & DATA_AFTER_PROXY))
		return STEP_NEXT;
	if (!proxy_insert(ctx, nat, start))
		return packet_drop(pkt, headroom_lacks(ctx));
	pkt->ip.length += nat->proxy_size;
	nat->sum += checksum_finish(checksum_sum(nat->proxy, sizeof(nat->proxy)) +
				    (nat->proxy_size & 1 ? __builtin_bswap16(data) : data));
	return STEP_NEXT;
}
