/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How sync is doing, at one moment. It is a shared object (util/shared.h). */
#pragma once

#include <jansson.h>

#include "config/blocks.h"
#include "dataplane/ids/flow_counts.h"
#include "sync/wire.h"
#include "util/clock.h"

enum peer_state {
	PEER_CONNECTING, /* it has been neither heard nor missed yet */
	PEER_UNREACHABLE,
	PEER_REFUSED, /* what answers there is not a peer */
	PEER_FETCHING,
	PEER_SYNCED,
};

extern const char *const peer_state_names[];

/* A backend that a peer has flows to, and this balancer cannot keep them for. */
struct unknown_backend {
	char service[HB_NAME_SIZE]; /* empty if there is none */
	struct hb_backend_key key;
};

struct peer_status {
	struct hb_addr address;
	enum peer_state state;
	int64_t since_ms; /* in that state */
	struct error reason; /* why it is unreachable or refused */
	int64_t known_ms; /* all its news up to then has come; at first, when sync began */
	uint64_t received; /* records of flows and sessions */
	int64_t no_room_ms; /* when one last found no room, or 0 */
	uint64_t no_room;
	bool introduced; /* ever, so that the next is what it last said */
	struct wire_intro intro;
	/* The rest is only while it is connected. */
	uint32_t unshared; /* as in struct flow_counts */
	json_t *differing; /* the names of services that differ, or that one of the two lacks */
	int64_t differing_ms; /* since when there have been any, or 0 */
	struct unknown_backend unknown;
	int64_t unknown_ms; /* likewise */
};

/* What peers count as theirs, by this balancer's backend ids. As in struct flow_counts. */
struct peer_counts {
	uint32_t open[HB_BACKEND_IDS];
	bool ending[HB_BACKEND_IDS];
};

struct sync_status {
	/* Since the start or a link's return, some peer has neither been fetched nor missed. */
	bool fetching;
	int64_t fetched_ms; /* when the last dump ended, or that wait */
	struct error listen_error; /* or "" */
	struct hb_addr stranger; /* the last host that has dialled, and is not listed */
	int64_t stranger_ms;
	ARRAY(struct peer_status) peers;
	const struct peer_counts *carried; /* a shared object too */
	const struct blocks *heard_blocks; /* what peers have told of, and this balancer lacks */
	int64_t lacking_ms; /* since when any of those has been active, or 0 */
};

struct sync_status *sync_status_new(void);
/* Whether a sweep that began then has counted all that peers have to tell. `status` may be null. */
bool sync_status_is_counted(const struct sync_status *status, int64_t began_ms);

/* Whether every peer is synced, so that none can have flows that are not counted. */
bool sync_status_has_all(const struct sync_status *status);
/* Makes up for the flows that peers have counted, and have not been able to share. */
void sync_status_complete_counts(const struct sync_status *status, struct flow_counts *counts);

static inline int64_t peer_lag_ms(const struct peer_status *peer)
{
	return clock_ms() - peer->known_ms;
}

static inline bool peer_is_connected(const struct peer_status *peer)
{
	return peer->state >= PEER_FETCHING;
}

bool peer_has_source(const struct peer_status *peer, const struct hb_addr *source);
