// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/change_queue.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "config/diff.h"
#include "util/clock.h"
#include "util/events.h"

/* Each change copies the model on the event loop, which must not be held up for long. */
#define BATCH_MS 20
#define LOGGED_LINES_MAX 200

struct queued_change {
	struct change change;
	bool alone; /* it has a pass to itself */
	int64_t submitted_ms;
	json_t *changes;
	json_t *warnings;
	TAILQ_ENTRY(queued_change) link;
};

TAILQ_HEAD(queued_changes, queued_change);

struct change_queue {
	const struct file_options *options;
	struct queued_changes waiting;
	struct queued_changes batch; /* those in the running pass */
	struct reload_status reloads;
};

struct change_queue *change_queue_open(const struct file_options *options)
{
	struct change_queue *queue = mem_alloc(1, sizeof(*queue));

	queue->options = options;
	TAILQ_INIT(&queue->waiting);
	TAILQ_INIT(&queue->batch);
	return queue;
}

void change_queue_close(struct change_queue *queue)
{
	free(queue);
}

static struct queued_change *queued_new(const struct change *change)
{
	struct queued_change *queued = mem_alloc(1, sizeof(*queued));

	queued->change = *change;
	queued->alone = change->dry_run || change->detach;
	queued->submitted_ms = clock_ms();
	return queued;
}

void change_queue_append(struct change_queue *queue, const struct change *change)
{
	struct queued_change *queued = queued_new(change);

	TAILQ_INSERT_TAIL(&queue->waiting, queued, link);
}

void change_queue_prepend(struct change_queue *queue, const struct change *change)
{
	struct queued_change *queued = queued_new(change);

	TAILQ_INSERT_HEAD(&queue->waiting, queued, link);
}

bool change_queue_next_is_alone(const struct change_queue *queue)
{
	return !TAILQ_EMPTY(&queue->waiting) && TAILQ_FIRST(&queue->waiting)->alone;
}

static void queued_reset(struct queued_change *queued)
{
	json_decref(queued->changes);
	json_decref(queued->warnings);
	queued->changes = queued->warnings = NULL;
}

/* Frees the change and the reply. */
static void queued_answer(struct queued_change *queued, enum change_outcome outcome, json_t *reply)
{
	if (queued->change.done)
		queued->change.done(queued->change.context, outcome, reply);
	json_decref(reply);
	json_decref(queued->change.request);
	queued_reset(queued);
	free(queued);
}

static bool change_reloads(const struct change *change)
{
	return change->edit == edit_reload && !change->dry_run;
}

static void queued_refuse(struct change_queue *queue, struct queued_change *queued,
			  enum change_outcome outcome, const struct error *err)
{
	if (change_reloads(&queued->change)) {
		queue->reloads.file_error = *err;
		queue->reloads.timing.failures++;
		event_note("change", NULL, "reload refused: %s", err->text);
	}
	queued_answer(queued, outcome, json_pack("{ss}", "error", err->text));
}

static void queued_accept(struct change_queue *queue, struct queued_change *queued, json_t *moves)
{
	size_t made = queued->change.dry_run ? 0 : json_array_size(queued->changes);

	if (change_reloads(&queued->change)) {
		queue->reloads.file_error = (struct error){ "" };
		timing_add(&queue->reloads.timing, clock_ms() - queued->submitted_ms);
		event_note("change", NULL, "reloaded %s", queue->options->path);
	}
	for (size_t i = 0; i < made && i < LOGGED_LINES_MAX; i++)
		event_note("change", NULL, "%s",
			   json_string_value(json_array_get(queued->changes, i)));
	if (made > LOGGED_LINES_MAX)
		event_note("change", NULL, "and %zu more changes", made - LOGGED_LINES_MAX);
	queued_answer(queued, CHANGE_DONE,
		      json_pack("{sb sO sO sO*}", "changed", made > 0, "changes", queued->changes,
				"warnings", queued->warnings, "moves", moves));
}

/* Makes the change to the candidate, or leaves that as it was. */
static int queued_apply(const struct change_queue *queue, struct queued_change *queued,
			const struct model *running, struct model **candidate, struct error *err)
{
	struct edit edit = { .options = queue->options,
			     .request = queued->change.request,
			     .err = err };
	const struct model *before = *candidate ?: running;

	edit.changes = queued->changes = json_array();
	edit.warnings = queued->warnings = json_array();
	if (!queued->change.edit)
		return 0;
	edit.model = model_copy(before);
	if (queued->change.edit(&edit) || model_settle(edit.model, err)) {
		shared_release(edit.model);
		return -1;
	}
	diff_describe_config(&before->running, &edit.model->running, queued->changes);
	shared_release(*candidate);
	*candidate = edit.model;
	return 0;
}

struct batch change_queue_take(struct change_queue *queue, const struct model *running,
			       struct model **candidate)
{
	int64_t deadline = clock_ms() + BATCH_MS;
	const struct queued_change *first = NULL;
	struct error err;

	for (struct queued_change *queued = TAILQ_FIRST(&queue->waiting), *next; queued;
	     queued = next) {
		next = TAILQ_NEXT(queued, link);
		if (first ? first->alone || queued->alone || clock_ms() > deadline
			  : queued->alone && *candidate)
			break;
		TAILQ_REMOVE(&queue->waiting, queued, link);
		if (queued_apply(queue, queued, running, candidate, &err)) {
			queued_refuse(queue, queued, CHANGE_INVALID, &err);
			continue;
		}
		TAILQ_INSERT_TAIL(&queue->batch, queued, link);
		first = first ?: queued;
	}
	if (!first)
		return (struct batch){ 0 };
	return (struct batch){ .has_changes = true,
			       .store = first->change.edit,
			       .dry_run = first->change.dry_run,
			       .detach = first->change.detach };
}

void change_queue_accept(struct change_queue *queue, json_t *changes, json_t *warnings,
			 json_t *moves)
{
	struct queued_change *queued;

	while ((queued = TAILQ_FIRST(&queue->batch))) {
		TAILQ_REMOVE(&queue->batch, queued, link);
		json_array_extend(queued->changes, changes);
		json_array_extend(queued->warnings, warnings);
		queued_accept(queue, queued, moves);
	}
}

void change_queue_fail(struct change_queue *queue, const struct error *err)
{
	struct queued_change *queued = TAILQ_FIRST(&queue->batch);

	if (queued && !TAILQ_NEXT(queued, link)) {
		TAILQ_REMOVE(&queue->batch, queued, link);
		queued_refuse(queue, queued, CHANGE_FAILED, err);
		return;
	}
	while ((queued = TAILQ_LAST(&queue->batch, queued_changes))) {
		TAILQ_REMOVE(&queue->batch, queued, link);
		queued_reset(queued);
		queued->alone = true;
		TAILQ_INSERT_HEAD(&queue->waiting, queued, link);
	}
}

void change_queue_cancel(struct change_queue *queue)
{
	struct queued_change *queued;

	while ((queued = TAILQ_FIRST(&queue->waiting))) {
		TAILQ_REMOVE(&queue->waiting, queued, link);
		queued_answer(queued, CHANGE_FAILED,
			      json_pack("{ss}", "error", "the daemon is stopping"));
	}
}

struct reload_status change_queue_reloads(const struct change_queue *queue)
{
	return queue->reloads;
}

void change_queue_set_file_error(struct change_queue *queue, const struct error *err)
{
	queue->reloads.file_error = *err;
}
