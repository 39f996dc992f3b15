/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What has happened lately. Each event is also one line of the log. Any thread may add one. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "util/mem.h"

#define EVENTS_KEPT 4096

/* Takes over `fields`, which may be null. */
void event_note(const char *kind, json_t *fields, const char *format, ...) PRINTF(3, 4);
/*
 * Those with a higher id, from that second on, oldest first: [{"id", "time", "kind", "text", ...}].
 */
json_t *events_after(uint64_t id, uint64_t since);
/* Those with a higher id as JSON, one on each line. `id` becomes the last's. Free the result. */
char *events_text_after(uint64_t *id);
/* Before the first event: takes such lines from an earlier process, and skips damaged ones. */
void events_restore(char *lines);
/* Each new event then raises this eventfd, unless it is -1. */
void events_signal_to(int fd);
void events_clear(void);
