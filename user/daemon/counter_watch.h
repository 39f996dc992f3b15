/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* When each of the program's counters last rose. */
#pragma once

#include "api/snapshot.h"

#define COUNTER_WATCH_MS 1000

struct counter_watch {
	bool begun;
	struct hb_counters counters; /* as they were last read */
	uint32_t capacity; /* of the flow table, likewise */
	struct counter_rises rises;
};

/* On the event loop: at intervals, after each pass, and for each snapshot. */
void counter_watch_read(struct counter_watch *watch, struct dataplane *dataplane);
