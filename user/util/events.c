// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/events.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "util/clock.h"
#include "util/log.h"
#include "util/printable.h"

struct kept_event {
	uint64_t id;
	char *text; /* JSON, which takes a fifth of the memory of a tree */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kept_event ring[EVENTS_KEPT];
static size_t next_place;
/* Ids begin at the time in microseconds, so that they go on rising even if events were lost. */
static uint64_t last_id;
static bool has_own_id;
static int signal_fd = -1;

static void ring_add(uint64_t id, char *text)
{
	free(ring[next_place].text);
	ring[next_place].id = last_id = id;
	ring[next_place].text = text;
	next_place = (next_place + 1) % EVENTS_KEPT;
}

void event_note(const char *kind, json_t *fields, const char *format, ...)
{
	int64_t now = clock_wall_ms();
	va_list arguments;
	char text[1024];
	json_t *event;
	uint64_t id;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	text_make_printable(text);
	log_line("%s", text);
	pthread_mutex_lock(&lock);
	id = MAX(last_id + 1, has_own_id ? 0 : (uint64_t)now * 1000);
	has_own_id = true;
	event = json_pack("{sI sI ss ss}", "id", (json_int_t)id, "time", (json_int_t)now / 1000,
			  "kind", kind, "text", text);
	json_object_update_new(event, fields);
	ring_add(id, json_dumps(event, JSON_COMPACT));
	if (signal_fd >= 0)
		eventfd_write(signal_fd, 1);
	pthread_mutex_unlock(&lock);
	json_decref(event);
}

char *events_text_after(uint64_t *id)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		abort();
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < EVENTS_KEPT; i++) {
		const struct kept_event *event = &ring[(next_place + i) % EVENTS_KEPT];

		if (event->text && event->id > *id)
			fprintf(out, "%s\n", event->text);
	}
	*id = last_id;
	pthread_mutex_unlock(&lock);
	fclose(out);
	return text;
}

static uint64_t event_number(const json_t *event, const char *key)
{
	return MAX(json_integer_value(json_object_get(event, key)), 0);
}

json_t *events_after(uint64_t id, uint64_t since)
{
	char *text = events_text_after(&id);
	json_t *list = json_array();

	for (char *rest = text; rest;) {
		json_t *event = json_loads(strsep(&rest, "\n"), 0, NULL);

		if (event && event_number(event, "time") >= since)
			json_array_append(list, event);
		json_decref(event);
	}
	free(text);
	return list;
}

void events_restore(char *lines)
{
	while (lines) {
		const char *line = strsep(&lines, "\n");
		json_t *event = json_loads(line, 0, NULL);

		if (event_number(event, "id") > last_id)
			ring_add(event_number(event, "id"), mem_format("%s", line));
		json_decref(event);
	}
}

void events_signal_to(int fd)
{
	pthread_mutex_lock(&lock);
	signal_fd = fd;
	pthread_mutex_unlock(&lock);
}

void events_clear(void)
{
	for (size_t i = 0; i < EVENTS_KEPT; i++) {
		free(ring[i].text);
		ring[i].text = NULL;
	}
}
