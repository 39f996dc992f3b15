/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Makes the API's answers and the metrics page on a thread of their own, one after another, so
 * that a large one holds up neither health checks nor a failover.
 */
#pragma once

#include "api/hooks.h"

struct render_queue;

/* Both are called on the event loop, as a rendering begins. */
struct snapshot_source {
	/* For one that shows flows. If it returns true, that waits for render_queue_resume(). */
	bool (*count_flows)(void *context);
	/* It gives a new reference. */
	const struct snapshot *(*take)(void *context, struct snapshot_needs needs);
	void *context;
};

struct render_queue *render_queue_open(struct event_base *base, struct snapshot_source source,
				       struct error *err);
void render_queue_resume(struct render_queue *queue);
/* Lets a running one end. Those that are waiting get their `done`, but are not rendered. */
void render_queue_close(struct render_queue *queue);
void render_queue_append(struct render_queue *queue, const struct rendering *rendering);
bool render_queue_is_stuck(const struct render_queue *queue);
