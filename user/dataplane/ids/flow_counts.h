/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The flows of each backend id. */
#pragma once

#include <stdint.h>

#include "dataplane/nat/client_sample.h"
#include "dataplane/nat/source_answers.h"
#include "layout.h"

/* One backend's TCP handshakes. */
struct handshake_counts {
	uint32_t opening; /* entries of which only SYNs have been seen */
	uint32_t fresh; /* of those, the ones of the last half minute */
	uint32_t retried; /* and the ones whose SYN has lately come again */
	uint32_t active; /* other TCP entries that have lately had a packet */
	bool completed; /* one has, since the sweep before */
};

#define HANDSHAKE_TICKS 1
#define RECENT_TICKS 2
#define FRESH_TICKS 7

/* Gives whether it counts as open: a handshake does until it has had time to end. */
static inline bool handshake_counts_add_opening(struct handshake_counts *counts, int32_t ticks,
						bool retried)
{
	counts->opening++;
	counts->fresh += ticks <= FRESH_TICKS;
	counts->retried += ticks <= RECENT_TICKS && retried;
	return ticks <= HANDSHAKE_TICKS && !retried;
}

static inline void handshake_counts_add_active(struct handshake_counts *counts, int32_t ticks)
{
	counts->active += ticks <= RECENT_TICKS;
}

/* What one sweep found, by backend id. */
struct flow_counts {
	uint32_t open[HB_BACKEND_IDS];
	/* Or stray, or never opened. A half-closed one may be in use. */
	uint32_t closed[HB_BACKEND_IDS];
	uint32_t foreign[HB_BACKEND_IDS]; /* of the open ones, those known only from peers */
	uint32_t
		connections[HB_BACKEND_IDS]; /* likewise, without handshakes and half-closed ones */
	uint32_t persistent[HB_BACKEND_IDS]; /* clients */
	uint32_t affinities[HB_TABLE_QUIC_IDS + 1]; /* those in all, and QUIC ids */
	/* A closed one has just had a packet, and may be half-closed: here, and at a peer. */
	bool ending[HB_BACKEND_IDS];
	bool ending_at_peers[HB_BACKEND_IDS];
	bool shared[HB_BACKEND_IDS]; /* some of the open ones may be another heir's */
	struct handshake_counts handshakes[HB_BACKEND_IDS];
	struct answer_counts udp[HB_BACKEND_IDS]; /* NAT sessions of the last half minute */
	uint64_t entries;
	uint64_t established; /* of those */
	uint64_t unshared; /* and the open ones that sync cannot share before their next packet */
	uint64_t own; /* open flows and sessions that are not foreign */
	uint32_t sessions; /* of NAT, in any state */
	uint32_t held_sessions; /* of those, the ones that would not give way to a new one */
	uint32_t held_ports[HB_BACKEND_IDS][2]; /* and their source ports, in TCP and in UDP */
	struct source_answers sources;
	struct client_sample clients;
};
