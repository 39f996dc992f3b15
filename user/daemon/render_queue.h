/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Makes the API's answers and the metrics page on a thread of their own, one after another, so
 * that a large one holds up neither health checks nor a failover.
 */
#pragma once

#include "api/hooks.h"

struct render_queue;

/* Called on the event loop as each rendering begins. It gives a new reference. */
typedef const struct snapshot *(*snapshot_function)(void *context, struct snapshot_needs needs);

struct render_queue *render_queue_open(struct event_base *base, snapshot_function take_snapshot,
				       void *context, struct error *err);
/* Lets a running one end. Those that are waiting get their `done`, but are not rendered. */
void render_queue_close(struct render_queue *queue);
void render_queue_append(struct render_queue *queue, const struct rendering *rendering);
bool render_queue_is_stuck(const struct render_queue *queue);
