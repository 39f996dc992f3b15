// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/render_queue.h"

#include <stdlib.h>

#include "daemon/worker.h"

struct render_queue {
	struct worker *worker;
	struct snapshot_source source;
	bool paused; /* until the flows have been counted */
	ARRAY(struct rendering) waiting; /* oldest first; a connection has at most one */
	struct rendering running;
	const struct snapshot *snapshot;
};

static void render_queue_dispatch(struct render_queue *queue);

static void rendering_job(void *context)
{
	const struct render_queue *queue = context;

	queue->running.render(queue->running.context, queue->snapshot);
	/* It may be the last to hold a large state, which takes a while to free. */
	shared_release(queue->snapshot);
}

static void rendering_done(void *context)
{
	struct render_queue *queue = context;

	queue->running.done(queue->running.context);
	render_queue_dispatch(queue);
}

void render_queue_resume(struct render_queue *queue)
{
	queue->paused = false;
	queue->running = queue->waiting.items[0];
	array_remove(&queue->waiting, queue->waiting.items);
	queue->snapshot = queue->source.take(queue->source.context, queue->running.needs);
	worker_start(queue->worker, rendering_job, rendering_done, queue);
}

static void render_queue_dispatch(struct render_queue *queue)
{
	if (!queue->waiting.count || queue->paused || worker_is_busy(queue->worker))
		return;
	queue->paused = queue->waiting.items[0].needs.backends &&
			queue->source.count_flows(queue->source.context);
	if (!queue->paused)
		render_queue_resume(queue);
}

struct render_queue *render_queue_open(struct event_base *base, struct snapshot_source source,
				       struct error *err)
{
	struct worker *worker = worker_open(base, err);
	struct render_queue queue = { worker, source, .paused = false };

	return worker ? mem_copy(&queue, 1, sizeof(queue)) : NULL;
}

void render_queue_close(struct render_queue *queue)
{
	if (!queue)
		return;
	array_for_each(rendering, &queue->waiting)
		rendering->done(rendering->context);
	queue->waiting.count = 0;
	worker_close(queue->worker);
	free(queue->waiting.items);
	free(queue);
}

void render_queue_append(struct render_queue *queue, const struct rendering *rendering)
{
	*array_push(&queue->waiting) = *rendering;
	render_queue_dispatch(queue);
}

bool render_queue_is_stuck(const struct render_queue *queue)
{
	return worker_is_stuck(queue->worker);
}
