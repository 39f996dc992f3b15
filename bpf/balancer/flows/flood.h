/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* SYN floods. A flood's SYNs that follow the table get no entry; a real client's ACK makes one. */
#pragma once

#include "balancer/clock.h"
#include "balancer/counters.h"

/* A flood is more SYNs than this on one CPU in a window (131,072 a second)... */
#define FLOOD_SYNS 8192
/* ...if they are more than one in so many of the packets that it has logged. */
#define FLOOD_SHARE 3
/* Handshakes whose SYN was left untracked are expected for two seconds. */
#define FLOOD_MEMORY_WINDOWS 32

static __always_inline bool flood_is_recent(void)
{
	return clock_windows() + 1 - READ_ONCE(globals.flooded_at) <= FLOOD_MEMORY_WINDOWS;
}

/* Whether a flood has been recent at any time since the last call with this `calm_since`. */
static __always_inline bool flood_since(__u32 *calm_since)
{
	__u32 flooded_at = READ_ONCE(globals.flooded_at);
	bool flooded = *calm_since != flooded_at;

	*calm_since = flood_is_recent() ? ~flooded_at : flooded_at;
	return flooded;
}

/* Whether the packet may end a handshake whose SYN was left untracked. */
static __always_inline bool flood_may_have_syn(__u64 event)
{
	return event & HB_PACKET_FLOODED || flood_is_recent();
}

static __always_inline bool flood_is_in_window(const struct hb_counters *counters, __u32 logged)
{
	return counters->syn_count > FLOOD_SYNS &&
	       counters->syn_count * FLOOD_SHARE > logged - counters->logged_before;
}

/* Counts a SYN, and says whether it is to be left untracked. `logged` counts this CPU's packets. */
static __always_inline bool flood_takes_syn(const __u32 *logged)
{
	struct hb_counters *counters = array_at(&hb_counters, 0);
	__u32 window = clock_windows();

	if (unlikely(!counters))
		return false;
	if (unlikely(counters->syn_window != window)) {
		/* A flood that goes on is known from the window's start. */
		counters->flooded =
			counters->syn_window + 1 == window && flood_is_in_window(counters, *logged);
		counters->syn_window = window;
		counters->syn_count = 0;
		counters->logged_before = *logged;
	}
	counters->syn_count++;
	if (unlikely(!counters->flooded) && !flood_is_in_window(counters, *logged))
		return false;
	counters->events[HB_EVENT_SYNS_UNTRACKED]++;
	if (unlikely(READ_ONCE(globals.flooded_at) != window))
		globals.flooded_at = window;
	return true;
}
