/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The connection that this balancer dials to one peer, on which it is fed that one's flows. */
#pragma once

#include "sync/intake.h"
#include "sync/link.h"

/* These must all outlast the peers. */
struct peer_parts {
	struct event_base *base;
	const struct sync_group *group;
	const struct turns *turns;
	const struct catalog *catalog;
	struct origins *origins;
};

/* Begin with it zeroed, but for the parts and the status's address and times. */
struct peer {
	const struct peer_parts *parts;
	struct peer_status status;
	struct sync_link link;
	struct intake *intake; /* once the peer has shown the key */
	int64_t dial_ms; /* when to dial next */
	int64_t ping_ms; /* when the last one went */
	int64_t heard_ms; /* when it last showed the key */
	uint32_t reviewed; /* the sum of both sides' changes of names, when they were compared */
	int64_t fetched_ms; /* when a dump last ended */
};

/* Many times a second: dials, pings, and brings the status up to date. */
void peer_tend(struct peer *peer);
/* Ends the connection. If the peer is tended again, it is dialled at once. */
void peer_hang_up(struct peer *peer);
