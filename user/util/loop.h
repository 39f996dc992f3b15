/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* libevent's timers in milliseconds, and the events that one owner frees together. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

#include "util/mem.h"

struct loop_events {
	struct event_base *base;
	void *context; /* of every callback */
	ARRAY(struct event *) list;
};

/* It fires once for each timer_set(). */
struct event *loop_add_timer(struct loop_events *events, event_callback_fn callback);
void loop_add_interval(struct loop_events *events, int64_t ms, event_callback_fn callback);
void loop_add_reader(struct loop_events *events, int fd, event_callback_fn callback);
void loop_add_signal(struct loop_events *events, int number, event_callback_fn callback);
void loop_events_free(struct loop_events *events);

static inline void timer_set(struct event *timer, int64_t ms)
{
	event_add(timer, &(struct timeval){ ms / 1000, ms % 1000 * 1000 });
}
