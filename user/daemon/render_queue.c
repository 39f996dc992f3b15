// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/render_queue.h"

#include <stdlib.h>

#include "daemon/worker.h"

struct render_queue {
	struct worker *worker;
	snapshot_function take_snapshot;
	void *context;
	ARRAY(struct rendering) waiting; /* oldest first; a connection has at most one */
	struct rendering running;
	const struct snapshot *snapshot;
};

static void render_queue_dispatch(struct render_queue *queue);

static void rendering_job(void *context)
{
	const struct render_queue *queue = context;

	queue->running.render(queue->running.context, queue->snapshot);
}

static void rendering_done(void *context)
{
	struct render_queue *queue = context;

	shared_release(queue->snapshot);
	queue->running.done(queue->running.context);
	render_queue_dispatch(queue);
}

static void render_queue_dispatch(struct render_queue *queue)
{
	if (!queue->waiting.count || worker_is_busy(queue->worker))
		return;
	queue->running = queue->waiting.items[0];
	array_remove(&queue->waiting, queue->waiting.items);
	queue->snapshot = queue->take_snapshot(queue->context, queue->running.needs);
	worker_start(queue->worker, rendering_job, rendering_done, queue);
}

struct render_queue *render_queue_open(struct event_base *base, snapshot_function take_snapshot,
				       void *context, struct error *err)
{
	struct worker *worker = worker_open(base, err);
	struct render_queue queue = { worker, take_snapshot, .context = context };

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
