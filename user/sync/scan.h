/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Walks through the tables in pieces that are short enough for one turn each. */
#pragma once

#include "sync/export.h"

/* In this order, since sessions move from the old table to the new. */
enum scan_table {
	SCAN_FLOWS,
	SCAN_OLD_SESSIONS,
	SCAN_SESSIONS,
	SCAN_TABLES,
};

/* It begins zeroed. */
struct dump {
	uint32_t table; /* enum scan_table, and after those the policy tables that have marks */
	uint32_t next;
};

/* Returns whether the dump has ended. */
bool scan_dump(struct dump *dump, const struct turn *turn, struct records *records);

/* It begins zeroed, and lasts as long as the program keeps its tables. */
struct news_scan {
	struct sent_session
		*sent[SCAN_TABLES]; /* for each slot, of the tables that have sessions */
	uint32_t next_change;
	uint32_t next_policy_mark;
	uint32_t next[SCAN_TABLES];
};

/* Looks where the program has marked a change. Returns whether it has been through them all. */
bool scan_changes(struct news_scan *scan, const struct turn *turn, struct records *records);
/* The same for the policy tables. */
bool scan_policy_changes(struct news_scan *scan, const struct turn *turn, struct records *records);
/* Looks at the next part of each table, for what has only a later time, or is disowned. */
void scan_rounds(struct news_scan *scan, const struct turn *turn, struct records *records);
void news_scan_free(struct news_scan *scan);
