// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/loop.h"

#include <stdlib.h>

static struct event *loop_add(struct loop_events *events, int fd, short what,
			      event_callback_fn callback)
{
	struct event *event = event_new(events->base, fd, what, callback, events->context);

	*array_push(&events->list) = event;
	return event;
}

struct event *loop_add_timer(struct loop_events *events, event_callback_fn callback)
{
	return loop_add(events, -1, 0, callback);
}

void loop_add_interval(struct loop_events *events, int64_t ms, event_callback_fn callback)
{
	timer_set(loop_add(events, -1, EV_PERSIST, callback), ms);
}

void loop_add_reader(struct loop_events *events, int fd, event_callback_fn callback)
{
	event_add(loop_add(events, fd, EV_READ | EV_PERSIST, callback), NULL);
}

void loop_add_signal(struct loop_events *events, int number, event_callback_fn callback)
{
	event_add(loop_add(events, number, EV_SIGNAL | EV_PERSIST, callback), NULL);
}

void loop_events_free(struct loop_events *events)
{
	array_for_each(event, &events->list)
		event_free(*event);
	free(events->list.items);
}
