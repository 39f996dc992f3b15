/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Who gets new flows and who keeps old ones: health, backups, shortage, handover, slow start. */
#pragma once

#include "state/model.h"
#include "table/hop_lists.h"

/* Which of its tracked flows stay with a backend. */
enum kept_flows {
	KEPT_NONE,
	KEPT_TCP, /* but a repeated SYN is scheduled afresh */
	KEPT_CONNECTIONS, /* all of TCP */
	KEPT_ALL,
};

/* A backend's part in its service. The caller sets the first two members. */
struct backend_share {
	const struct backend_state *state;
	bool reachable; /* it has a route, and its next hop answers */

	uint32_t weight; /* in the table, so times TABLE_WEIGHT_SCALE; 0 if it takes no new flows */
	enum kept_flows kept;
	uint32_t rank_weight; /* under second chance, its full weight; 0 if it is no hop */
	enum standing standing; /* under second chance */
};

/* One for each backend of a pool, in the pool's order. */
struct backend_shares {
	struct backend_share *items;
	size_t count;
};

/* Why the backends that a change has replaced still serve. */
enum handover {
	HANDOVER_OVER, /* they do not, or there are none */
	HANDOVER_WAITING, /* a newcomer has no verdict yet */
	HANDOVER_STALLED, /* without them there is a shortage */
};

/* What holds for the service as a whole. */
struct weighing {
	bool shortage; /* it has too few healthy backends */
	bool undecided; /* too few are healthy, but those that are starting would be enough */
	enum handover handover;
};

/* Sets `weight` and `kept`. */
struct weighing weights_assign(const struct service *service, struct backend_shares *shares);
/* After that, sets `rank_weight` and `standing`. Returns false if packets are to carry no hops. */
bool weights_rank_hops(const struct service *service, struct backend_shares *shares);
