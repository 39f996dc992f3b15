/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Runs one blocking job at a time on a thread of its own, and reports back on the event loop. */
#pragma once

#include <event2/event.h>

#include "util/error.h"

struct worker;

struct worker *worker_open(struct event_base *base, struct error *err);
/* Waits for a running job and calls its `done`, and likewise for any job that this starts. */
void worker_close(struct worker *worker);
bool worker_is_busy(const struct worker *worker);
/* Its job has run for far longer than any should. */
bool worker_is_stuck(const struct worker *worker);
void worker_start(struct worker *worker, void (*job)(void *), void (*done)(void *), void *context);
