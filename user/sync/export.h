/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Turns parts of the flow table and of the sessions' tables into records. */
#pragma once

#include "sync/turn.h"

enum export_kind {
	EXPORT_NEWS, /* what has not been sent. It also drops what an origin has disowned. */
	EXPORT_DUMP, /* all, with what other peers have sent */
};

/* Peers are told the time of a flow's last packet this often. */
static inline int32_t export_refresh_ticks(uint32_t idle_ticks)
{
	const uint32_t most = HB_CLOSED_TICKS / 2;

	return (int32_t)(idle_ticks / 4 < most ? idle_ticks / 4 : most) ?: 1;
}

/* The program must have notes. */
void export_set(const struct turn *turn, uint32_t set, enum export_kind kind,
		struct records *records);

/* What was last sent of the session in one slot. Zero for nothing. */
struct sent_session {
	uint32_t digest;
	uint32_t time;
};

/* `sent` is only for news. */
void export_session(const struct turn *turn, const struct session_table *table, uint32_t slot,
		    struct sent_session *sent, struct records *records);
