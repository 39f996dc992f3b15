/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `quic`: sends a datagram to the backend that has its connection id, whatever its addresses. The
 * id names that backend (QUIC-LB), or has been seen on one of its flows.
 */
#pragma once

#include "balancer/flows/update.h"
#include "balancer/policies/affinity.h"
#include "balancer/policies/quic_header.h"

/* So that no one flow can fill the table, or decide a backend's length. */
#define IDS_PER_TICK 7
#define LENGTH_LEAD_MAX 64

static __always_inline bool quic_may_open(const struct quic_header *header)
{
	return header->type != QUIC_HANDSHAKE && header->type != QUIC_SHORT;
}

/* The backend whose server id has that length and follows the first byte, or 0. */
__noinline int quic_find_server(struct xdp_md *ctx, const struct quic_header *header,
				union quic_id *id, __u32 length, __u32 service)
{
	struct hb_affinity_key key;
	const __u32 *backend;

	if (!header || !id || length >= header->id_length ||
	    !(policy_get(service)->server_id_lengths >> length & 1) ||
	    !quic_read_id(ctx, id, header->id_start + 1, length, service))
		return 0;
	/* Linux 6.1 takes a key only from the stack or a map. */
	key = id->key;
	backend = bpf_map_lookup_elem(&hb_server_ids, &key);
	if (!backend || !affinity_is_welcome(&id->key, *backend))
		return 0;
	/* A client makes up its first id, which must not lead it to a backend that is drained. */
	return quic_may_open(header) && !terms_get(*backend)->cost ? 0 : *backend % HB_BACKEND_IDS;
}

static __always_inline __u32 quic_route(struct xdp_md *ctx, const struct packet_ctx *pkt,
					const struct quic_header *header, union quic_id *id)
{
	const __u32 lengths = policy_get(pkt->service)->server_id_lengths;
	__u32 backend = 0;

	/* The ids of a backend that has no server id are random. */
	if (!hb_quic_id_is_routable(header->id_first) ||
	    (pkt->bound && !terms_get(pkt->bound)->has_server_id))
		return 0;
#pragma nounroll
	for (__u32 length = 1; length <= HB_SERVER_ID_MAX && !backend && lengths >> length;
	     length++)
		backend = quic_find_server(ctx, header, id, length, pkt->service);
	return backend;
}

__noinline int quic_find_learnt(struct xdp_md *ctx, const struct quic_header *header,
				union quic_id *id, __u32 length, __u32 service)
{
	if (!header || !id ||
	    (header->type == QUIC_SHORT ? length > header->id_length : length != header->id_length))
		return 0;
	return quic_read_id(ctx, id, header->id_start, length, service)
		       ? affinity_follow(&id->key, HB_PACKET_UDP)
		       : 0;
}

/* A short header does not tell its id's length, so the known ones are tried, longest first. */
__noinline int quic_recall(struct xdp_md *ctx, const struct packet_ctx *pkt,
			   const struct quic_header *header, union quic_id *id)
{
	__u32 backend = 0;
	__u32 lengths;

	if (!pkt || !id || !policy_is_on(HB_TABLE_QUIC_IDS))
		return 0;
	lengths = READ_ONCE(policy_get(pkt->service)->id_lengths);
#pragma nounroll
	for (__u32 length = HB_QUIC_ID_MAX; length >= HB_LEARNT_ID_MIN && !backend; length--) {
		/* Or the verifier learns its bits one by one, and follows each combination. */
		if (is_nonzero(lengths & 1 << length))
			backend = quic_find_learnt(ctx, header, id, length, pkt->service);
	}
	if (backend && pkt->bound && !hb_quic_id_is_sure(id->key.length, lengths))
		return pkt->bound;
	return backend;
}

/* Counts one more id of the flow, unless it has had enough for now. */
static __always_inline bool flow_may_teach(__u64 hash)
{
	__u16 *taught = &globals.ids_taught[(__u16)hash];
	const __u16 none = clock_ticks() * (IDS_PER_TICK + 1);
	const __u16 count = *taught - none;

	if (count == IDS_PER_TICK)
		return false;
	*taught = none + (count < IDS_PER_TICK ? count + 1 : 1);
	return true;
}

/* The majority wins. */
static __always_inline void terms_note_length(struct hb_terms *terms, __u8 length)
{
	const __u8 lead = READ_ONCE(terms->id_length_lead);

	if (!lead)
		terms->id_length = length;
	if (lead && terms->id_length != length)
		terms->id_length_lead = lead - 1;
	else if (lead < LENGTH_LEAD_MAX)
		terms->id_length_lead = lead + 1;
}

/* A Handshake packet is the first that surely has an id of the server's, and tells its length. */
__noinline int quic_learn(struct xdp_md *ctx, const struct packet_ctx *pkt,
			  struct quic_header *header, union quic_id *id)
{
	struct hb_policy *policy;
	__u32 length;

	if (!pkt || !header || !id || !policy_is_on(HB_TABLE_QUIC_IDS) ||
	    (header->type != QUIC_SHORT && !quic_find_handshake(ctx, header)))
		return false;
	length = header->type == QUIC_SHORT ? READ_ONCE(terms_get(pkt->bound)->id_length)
					    : header->id_length;
	if (length < HB_LEARNT_ID_MIN || length > header->id_length || !flow_may_teach(pkt->hash) ||
	    !quic_read_id(ctx, id, header->id_start, length, pkt->service))
		return false;
	if (header->type != QUIC_SHORT)
		terms_note_length(terms_get(pkt->bound), length);
	policy = policy_get(pkt->service);
	if (!(READ_ONCE(policy->id_lengths) >> length & 1))
		__sync_fetch_and_or(&policy->id_lengths, 1 << length);
	return true;
}

/* The flow then begins again on that backend, so that its ICMP errors and fragments follow. */
static __always_inline void packet_place(struct packet_ctx *pkt, __u32 backend)
{
	if (pkt->bound && !(pkt->service & HB_LISTED_NAT)) {
		flow_forget(pkt->hash);
		if (!pkt->needs_tracking)
			pkt->counted = pkt->bound;
		pkt->needs_tracking = true;
	}
	pkt->bound = 0;
	pkt->backend = backend;
	pkt->is_placed = true;
}

__noinline int stage_quic(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct quic_header header = { 0 };
	union quic_id id = { .room = { 0 } };
	__u32 backend;

	if (!pkt || !policy_is_on(HB_TABLE_QUIC_IDS) || pkt->event & HB_PACKET_FOLLOWER)
		return STEP_NEXT;
	header.start = packet_start(pkt) + pkt->ip.header_size + sizeof(struct udphdr);
	header.end = packet_start(pkt) + pkt->ip.length;
	if (quic_read_header(ctx, &header) == QUIC_NONE)
		return STEP_NEXT;
	backend = quic_route(ctx, pkt, &header, &id) ?: (__u32)quic_recall(ctx, pkt, &header, &id);
	if (backend && backend != pkt->bound)
		packet_place(pkt, backend);
	else if (!backend && pkt->bound && quic_learn(ctx, pkt, &header, &id))
		affinity_bind(&id.key, pkt->bound, HB_AFFINITY_ONCE);
	return STEP_NEXT;
}
