/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Looks for a source port whose replies lead to a free slot, or else for a session to displace. */
#pragma once

#include "balancer/counters.h"
#include "balancer/nat/nat_ctx.h"
#include "balancer/nat/sessions.h"

#define VACANCY_TRIES 192
/* So many tries take only the first slot of the reach, which replies find soonest. */
#define VACANCY_CHOOSY_TRIES 24
/*
 * Among so many sessions that may give way, the oldest does. A half-open one counts as several: it
 * has less to lose, and a flood must not be slow to deal with.
 */
#define VACANCY_CHOICE 16
#define HALF_OPEN_WORTH 4
#define REAL_CLIENT_FAVOUR (8 * HB_NAT_SECOND)
#define PORTS_FROM_MIN (65536 - HB_NAT_PORT_MIN)

/* A real client's handshake counts as younger, so that it lasts until its next SYN. */
static __always_inline __u64 session_favoured(__u64 word)
{
	const __u32 real = is_nonzero(word & HB_SESSION_REAL);

	return word + hb_session_pack(real * REAL_CLIENT_FAVOUR, 0, 0);
}

static __always_inline bool session_is_older(__u64 word, __u64 other)
{
	return hb_session_age(session_favoured(word), session_favoured(other) >> 32) > 0;
}

/* Notes the place if it is the best so far. Returns whether it is free. */
__noinline int vacancy_consider(struct nat_ctx *nat, __u32 place)
{
	const struct hb_session *session = array_at(&hb_sessions, place - 1);
	struct vacancy *vacancy;
	__u64 word;

	if (!nat || !session || !nat_is_on())
		return false;
	vacancy = &nat->vacancy;
	word = READ_ONCE(session->word);
	if (word == HB_SESSION_BUSY)
		return false;
	/* A client that uses its own port again knows not to confuse the backend. */
	vacancy->free = !word || place == nat->place ||
			hb_session_expired(word, backend_get(hb_session_backend(word)), nat->now);
	if (!vacancy->free) {
		if (!hb_session_may_give_way(word, nat->now, !nat_is_tcp(nat)))
			return false;
		vacancy->seen +=
			word & (HB_SESSION_UDP | HB_SESSION_ESTABLISHED) ? 1 : HALF_OPEN_WORTH;
		if (vacancy->place && !session_is_older(word, vacancy->word))
			return false;
	}
	vacancy->word = word;
	vacancy->place = place;
	vacancy->inner_ports = nat->session.inner_ports;
	vacancy->source = nat->session.source;
	return vacancy->free;
}

/* A session in the old table has no slot to offer, but it can give up its ports. */
__noinline int vacancy_clear_old(const struct nat_ctx *nat, __u32 place)
{
	struct hb_session *session = session_at(place);
	const __u64 word = session ? READ_ONCE(session->word) : 0;

	if (!nat || !nat_is_on() || !hb_session_backend(word) ||
	    nat->vacancy.ports_taken < VACANCY_CHOICE ||
	    hb_session_age(word, nat->now) < HB_NAT_SECOND ||
	    !hb_session_may_give_way(word, nat->now, !nat_is_tcp(nat)) ||
	    !__sync_bool_compare_and_swap(&session->word, word, 0))
		return false;
	session_detach(session, word);
	count_event(HB_EVENT_SESSIONS_RECLAIMED);
	return true;
}

/* Tries that source and port for `nat->session`. Returns whether to look no further. */
__noinline int vacancy_try(struct nat_ctx *nat, __u32 source, __u32 port, __u32 reach)
{
	__u32 place;

	if (!nat || !nat_is_on())
		return true;
	if (!(__be16)port) {
		nat->vacancy.ports_taken++;
		return false;
	}
	nat->session.source = source;
	nat->session.inner_ports = (nat->session.inner_ports & 0xffff0000) | (__be16)port;
	nat_flow_set(&nat->reply, session_reply(&nat->session, nat->session.word));
	place = session_find_reply(&nat->reply);
	if (config.old_nat.slots && place & PLACE_OLD && vacancy_clear_old(nat, place))
		place = 0;
	if (place) {
		nat->vacancy.ports_taken++;
		reach = !(place & PLACE_OLD);
	} else {
		place = session_home(&nat->reply, config.nat.slots);
	}
	for (__u32 step = 0; step < HB_SESSION_REACH && step < reach; step++)
		if (vacancy_consider(nat, place + step))
			return true;
	return nat->vacancy.seen >= VACANCY_CHOICE;
}

/* For try number `try`: a source above a port as on the wire, or 0 for none. `start` is random. */
__noinline int vacancy_pick(const struct hb_path *path, __u32 try, __u32 start)
{
	const struct hb_nat_source *source;
	__u32 random = bpf_get_prandom_u32();
	__u32 count;
	__u32 port;
	__u8 id;

	if (!path || !nat_is_on())
		return 0;
	count = path->nat_sources;
	if (!count)
		return bpf_htons(HB_NAT_PORT_MIN + random % PORTS_FROM_MIN);
	id = path->nat.sources[(start + try) % count % HB_PATH_SOURCES];
	source = &globals.nat.sources[id];
	if (!source->port_count)
		return 0;
	/* At random, some of a few ports would be missed. */
	if (source->port_count * count <= VACANCY_TRIES)
		random = (start + try) / count;
	port = source->first_port - HB_NAT_PORT_MIN +
	       random % source->port_count * (source->ports_skipped + 1);
	return id << 16 | bpf_htons(HB_NAT_PORT_MIN + port % PORTS_FROM_MIN);
}

/*
 * Fills `nat->vacancy`, and returns whether there is one. `wish`, unless it is 0, is tried first;
 * it is as from vacancy_pick().
 */
static __always_inline bool vacancy_find(struct nat_ctx *nat, const struct hb_path *path,
					 __u32 wish)
{
	const __u32 start = bpf_get_prandom_u32() >> 1;

	nat->vacancy = (struct vacancy){ 0 };
	if (wish && vacancy_try(nat, wish >> 16, wish, HB_SESSION_REACH))
		return true;
#pragma nounroll
	for (__u32 try = 0; try < VACANCY_TRIES; try++) {
		__u32 pick = vacancy_pick(path, try, start);

		if (vacancy_try(nat, pick >> 16, pick,
				try < VACANCY_CHOOSY_TRIES ? 1 : HB_SESSION_REACH))
			return true;
	}
	/* So few half-open sessions are no flood, and may yet complete. */
	return nat->vacancy.seen && hb_session_age(nat->vacancy.word, nat->now) >= HB_NAT_SECOND;
}
