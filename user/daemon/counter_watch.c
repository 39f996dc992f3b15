// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/counter_watch.h"

#include "util/clock.h"

void counter_watch_read(struct counter_watch *watch, struct dataplane *dataplane)
{
	uint32_t capacity = inspect_capacity(dataplane).flows;
	struct hb_counters counters;
	struct error ignored;

	if (inspect_counters(dataplane, &counters, &ignored))
		return;
	/* What an earlier daemon, or a table of another size, has seen says nothing of now. */
	for (size_t i = 0; watch->begun && i < HB_COUNTERS_MAX; i++) {
		if (counters.drops[i] != watch->counters.drops[i])
			watch->rises.drops_ms[i] = clock_ms();
		if (counters.events[i] != watch->counters.events[i])
			watch->rises.events_ms[i] = clock_ms();
	}
	if (capacity != watch->capacity)
		watch->rises.events_ms[HB_EVENT_FLOWS_REFUSED] = 0;
	watch->begun = true;
	watch->capacity = capacity;
	watch->counters = counters;
}
