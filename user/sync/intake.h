/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Takes in the messages of one connection to a peer. It has no socket. */
#pragma once

#include "sync/origins.h"
#include "sync/peer_names.h"

/* Begin with it zeroed, but for the first two. */
struct intake {
	struct origins *origins;
	struct peer_status *status; /* it gets the state, the introduction and the counts */
	bool introduced;
	bool other_secret; /* as for a moment when the key changes; its flows mean nothing here */
	uint32_t origin; /* the peer's index */
	int64_t pong_ms; /* the time in the last one */
	uint32_t quickest; /* the least that this clock has been ahead of a message's time */
	int64_t quickest_ms; /* when that was; 0 for never */
	uint32_t delay; /* how much longer the last took, by the sessions' clock */
	struct peer_names names;
};

/* After a failure the connection is of no more use. */
int intake_take(struct intake *intake, const struct turn *turn, const struct message *message,
		struct error *err);
/* When the connection has ended. */
void intake_end(const struct intake *intake);
