// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/events.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/clock.h"
#include "util/log.h"
#include "util/printable.h"

#define EVENTS_KEPT 4096

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* As JSON text, which takes a fifth of the memory of a tree. */
static char *ring[EVENTS_KEPT];
/* Ids begin at the time in microseconds, so that they go on rising after a restart. */
static uint64_t last_id;

void event_note(const char *kind, json_t *fields, const char *format, ...)
{
	int64_t now = clock_wall_ms();
	va_list arguments;
	char text[1024];
	json_t *event;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	text_make_printable(text);
	log_line("%s", text);
	pthread_mutex_lock(&lock);
	last_id = last_id ? last_id + 1 : (uint64_t)now * 1000;
	event = json_pack("{sI sI ss ss}", "id", (json_int_t)last_id, "time",
			  (json_int_t)now / 1000, "kind", kind, "text", text);
	json_object_update_new(event, fields);
	free(ring[last_id % EVENTS_KEPT]);
	ring[last_id % EVENTS_KEPT] = json_dumps(event, JSON_COMPACT);
	pthread_mutex_unlock(&lock);
	json_decref(event);
}

json_t *events_after(uint64_t id, uint64_t since)
{
	json_t *list = json_array();

	pthread_mutex_lock(&lock);
	for (uint64_t back = EVENTS_KEPT; back-- > 0;) {
		const char *text = last_id > back && last_id - back > id
					   ? ring[(last_id - back) % EVENTS_KEPT]
					   : NULL;
		json_t *event = text ? json_loads(text, 0, NULL) : NULL;

		if (event && (uint64_t)json_integer_value(json_object_get(event, "time")) >= since)
			json_array_append(list, event);
		json_decref(event);
	}
	pthread_mutex_unlock(&lock);
	return list;
}

void events_clear(void)
{
	for (size_t i = 0; i < EVENTS_KEPT; i++) {
		free(ring[i]);
		ring[i] = NULL;
	}
}
