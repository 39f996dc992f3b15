/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `balance: least-connections`: counts connections, and chooses by them (policy/load.h). */
#pragma once

#include "balancer/flows/eviction.h"
#include "balancer/policies/recognise.h"
#include "balancer/table_lookup.h"

/* Loads have so many bits of fraction. */
#define LOAD_SHIFT 10
/* The handshakes that a service is credited with, so that a few failures mean little. */
#define HANDSHAKES_CREDITED 4
/* Of a set of the flow table. Beyond that, as in a flood, new flows go where the table says. */
#define RESERVED_MAX 4
#define NO_CANDIDATE (~0ULL)

static __always_inline __u32 spell_now(void)
{
	return clock_fine() >> HB_SPELL_SHIFT;
}

/* 0 if the counter is another spell's. */
static __always_inline __u64 spell_count(const __u64 *counter, __u32 spell)
{
	const __u64 word = READ_ONCE(*counter);

	return (__u32)word & (is_nonzero(word >> 32 ^ spell) - 1);
}

/* A backend has the last two spells. A service has four, in two elements. */
static __always_inline struct hb_spell *spell_at(__u32 element, __u64 spell)
{
	struct hb_load *load = array_at(&hb_loads, element);

	opaque(spell);
	return load ? &load->spells[spell % 2] : NULL;
}

static __always_inline __u32 service_element(__u32 service, __u32 spell)
{
	return HB_BACKEND_IDS + 2 * (service & HB_LISTED_ID) + spell / 2 % 2;
}

__noinline int spell_add(__u32 element, __u32 spell, int completed)
{
	struct hb_spell *counters = spell_at(element, spell);
	__u64 *counter;
	__u64 word;

	if (!counters)
		return 0;
	counter = completed ? &counters->completed : &counters->begun;
	opaque(counter);
	word = READ_ONCE(*counter);
	if (word >> 32 != spell)
		__sync_bool_compare_and_swap(counter, word, (__u64)spell << 32);
	__sync_fetch_and_add(counter, 1);
	return 0;
}

static __always_inline void handshake_count(__u32 backend, __u32 service, bool completed)
{
	const __u32 spell = spell_now();

	spell_add(backend, spell, completed);
	spell_add(service_element(service, spell), spell, completed);
}

/* What a handshake counts for: the share that completed, of those which have had the time. */
__noinline __u32 handshake_worth(__u32 service, __u32 spell)
{
	const struct hb_spell *judged = spell_at(service_element(service, spell - 2), spell - 2);
	const struct hb_spell *next = spell_at(service_element(service, spell - 1), spell - 1);
	__u64 completed;

	if (!judged || !next)
		return 0;
	completed = spell_count(&judged->completed, spell - 2) +
		    spell_count(&next->completed, spell - 1) + HANDSHAKES_CREDITED;
	/* Never 0, so that equal backends take turns even in a flood. */
	return hb_least(1 + (completed << LOAD_SHIFT) / (spell_count(&judged->begun, spell - 2) +
							 HANDSHAKES_CREDITED),
			1 << LOAD_SHIFT);
}

/* The backend's load for its weight, or NO_CANDIDATE. */
static __always_inline __u64 load_weigh(__u32 backend, __u32 service, __u32 spell, __u32 worth)
{
	const struct hb_load *load = array_at(&hb_loads, backend);
	const __u64 cost = terms_get(backend)->cost;
	const __u32 owner = backend_get(backend)->word >> HB_BACKEND_SERVICE_SHIFT;
	__s64 connections;
	__s64 pending = 0;

	if (!load)
		return NO_CANDIDATE;
	for (__u32 i = 0; i < 2; i++) {
		const __u32 own = spell - ((spell ^ i) & 1);

		pending += spell_count(&load->spells[i].begun, own) -
			   spell_count(&load->spells[i].completed, own);
	}
	connections = hb_load_connections(load);
	return (((connections & hb_is_less(0, connections)) << LOAD_SHIFT) +
		(pending & hb_is_less(0, pending)) * worth) *
		       cost |
	       hb_is_less(cost, 1) | hb_is_less(0, owner ^ (service & HB_LISTED_ID));
}

/* One of the table's backends, by its weight. */
__noinline int load_sample(__u32 service, __be32 number)
{
	const struct hb_tuple tuple = { &number, &number, .ipv6 = false };

	return policy_is_on(HB_TABLE_LOADS) ? table_choose(service & HB_LISTED_ID, &tuple).backend
					    : 0;
}

/* It begins with the table's choice, which therefore wins a tie. */
struct load_search {
	__u64 least;
	__u32 chosen;
	__u32 next;
	__u32 left; /* how many are yet to be weighed */
	__u32 service;
	__u32 spell;
	__u32 worth;
};

/* A function of its own, since Linux 6.1 cannot follow all the ways through a loop of these. */
__noinline int load_search_step(struct load_search *search)
{
	__u64 load;

	if (!search || !policy_is_on(HB_TABLE_LOADS))
		return 0;
	load = load_weigh(search->next, search->service, search->spell, search->worth);
	if (load < search->least) {
		search->least = load;
		search->chosen = search->next;
	}
	search->next = terms_get(search->next)->next;
	return --search->left;
}

__noinline int load_choose(__u32 service, __u32 by_table, __u32 seed)
{
	const __u32 candidates = policy_get(service)->candidates;
	struct load_search search = { NO_CANDIDATE,   by_table, by_table,
				      candidates + 1, service,	.spell = spell_now() };

	if (!policy_is_on(HB_TABLE_LOADS))
		return 0;
	search.worth = handshake_worth(service, search.spell);
	if (candidates <= HB_EXACT_CANDIDATES) {
#pragma nounroll
		for (__u64 look = 0; look <= HB_EXACT_CANDIDATES && load_search_step(&search);)
			look++;
		return search.chosen;
	}
#pragma nounroll
	for (__u64 look = 0; look < HB_LOAD_SAMPLES; look++) {
		load_search_step(&search);
		search.next = load_sample(service, seed + look);
	}
	return search.chosen;
}

__noinline int flow_may_reserve(__u64 hash)
{
	const struct hb_flow_set *set = array_at(&hb_flows, flow_bucket(hash) / 2);
	const __u32 now = clock_ticks();
	__u64 reserved = 0;

	if (!set || !policy_is_on(HB_TABLE_LOADS))
		return false;
#pragma nounroll
	for (int i = 0; i < HB_SET_ENTRIES; i++)
		reserved += flow_is_reserved(READ_ONCE(set->entries[i]), now);
	return reserved < RESERVED_MAX;
}

/* Returns whether the flow has an entry. */
__noinline int flow_reserve(__u64 hash)
{
	const struct place place =
		policy_is_on(HB_TABLE_LOADS) ? flow_find_current(hash) : (struct place){ 0 };

	if (place.at)
		__sync_bool_compare_and_swap(place.at, place.entry,
					     place.entry | HB_FLOW_EXCEPTION);
	return place.at != NULL;
}

__noinline int stage_balance(struct packet_ctx *pkt)
{
	if (!pkt || !policy_is_on(HB_TABLE_LOADS) || !pkt->opens || pkt->bound || !pkt->backend)
		return STEP_NEXT;
	if (!pkt->is_placed && (pkt->service & HB_LISTED_NAT || flow_may_reserve(pkt->hash))) {
		const __u32 chosen = load_choose(pkt->service, pkt->backend, pkt->hash);

		pkt->overruled = chosen == pkt->backend ? 0 : pkt->backend;
		pkt->backend = chosen;
	}
	if (pkt->event & HB_PACKET_SYN)
		handshake_count(pkt->backend, pkt->service, false);
	return STEP_NEXT;
}

/* For a flow that was a connection of one backend, and now is of another. Either may be 0. */
static __always_inline void load_move(const struct packet_ctx *pkt, __u32 before, __u32 after)
{
	struct hb_load *load;

	if (before == after)
		return;
	if (before && (load = array_at(&hb_loads, before)))
		__sync_fetch_and_add(&load->closed, 1);
	if (!after || !(load = array_at(&hb_loads, after)))
		return;
	__sync_fetch_and_add(&load->opened, 1);
	if (pkt->protocol == IPPROTO_TCP)
		handshake_count(after, pkt->service, true);
}

/* After stage_track(). */
__noinline int stage_count_flow(struct packet_ctx *pkt)
{
	if (!pkt || !policy_is_on(HB_TABLE_LOADS))
		return STEP_NEXT;
	/* Without an entry its next packet follows the table, unless its client has been bound. */
	if (pkt->overruled && !flow_reserve(pkt->hash) && !(pkt->service & HB_LISTED_PERSIST))
		pkt->backend = pkt->overruled;
	load_move(pkt, pkt->counted,
		  flow_connection(flow_entry_in(pkt->hash, pkt->service & HB_LISTED_ID)));
	return STEP_NEXT;
}

/* The backend that the packet's session is a counted connection of, or 0. */
static __always_inline __u32 session_connection(const struct packet_ctx *pkt,
						const struct nat_ctx *nat)
{
	return terms_get(pkt->backend)->is_counted && hb_session_is_connection(nat->session.word)
		       ? pkt->backend
		       : 0;
}

/* After stage_nat_track(). */
__noinline int stage_count_session(const struct packet_ctx *pkt)
{
	const struct nat_ctx *nat = nat_ctx_get(pkt);

	if (nat && policy_is_on(HB_TABLE_LOADS))
		load_move(pkt, pkt->counted, session_connection(pkt, nat));
	return STEP_NEXT;
}
