/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* libevent's timers, in milliseconds. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

static inline void timer_set(struct event *timer, int64_t ms)
{
	event_add(timer, &(struct timeval){ ms / 1000, ms % 1000 * 1000 });
}
