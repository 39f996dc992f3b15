// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/change_queue.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "state/etag.h"
#include "util/clock.h"
#include "util/events.h"

/* Each change copies the model, and all are answered only after the last. */
#define BATCH_MAX 64
#define LOGGED_LINES_MAX 200

struct queued_change {
	struct change change;
	bool alone; /* it has a pass to itself */
	bool force;
	int64_t submitted_ms;
	/* Set by editing. */
	enum change_outcome outcome;
	struct error err;
	struct short_text etag;
	json_t *changes;
	json_t *warnings;
	TAILQ_ENTRY(queued_change) link;
};

TAILQ_HEAD(queued_changes, queued_change);

struct change_queue {
	const struct file_options *options;
	struct queued_changes waiting;
	struct queued_changes batch; /* those in the running pass */
	struct queued_change *dry_run; /* whose forecast is being finished, or null */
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
	/* To remove a service is to give up its flows, even if another then has its ports. */
	queued->force = json_is_true(json_object_get(change->request, "force")) ||
			change->edit == edit_service_remove;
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

static void queued_reset(struct queued_change *queued)
{
	json_decref(queued->changes);
	json_decref(queued->warnings);
	queued->changes = queued->warnings = NULL;
	queued->outcome = CHANGE_DONE;
}

/* Frees the change and the reply. */
static void queued_answer(struct queued_change *queued, enum change_outcome outcome, json_t *reply)
{
	if (queued->change.done)
		queued->change.done(queued->change.context,
				    &(struct change_answer){ outcome, reply,
							     outcome ? "" : queued->etag.text });
	json_decref(reply);
	json_decref(queued->change.request);
	shared_release(queued->change.payload);
	queued_reset(queued);
	free(queued);
}

static bool change_reloads(const struct change *change)
{
	return change->edit == edit_reload && !change->dry_run;
}

static json_t *change_fields(const struct change *change)
{
	return change->uid == NO_UID ? NULL : json_pack("{sI}", "uid", (json_int_t)change->uid);
}

static void queued_refuse(struct change_queue *queue, struct queued_change *queued,
			  enum change_outcome outcome, const struct error *err)
{
	if (change_reloads(&queued->change)) {
		queue->reloads.file_error = *err;
		queue->reloads.timing.failures++;
		event_note("change", change_fields(&queued->change), "reload refused: %s",
			   err->text);
	}
	queued_answer(queued, outcome, json_pack("{ss}", "error", err->text));
}

void warnings_note(const json_t *warnings)
{
	size_t count = json_array_size(warnings);

	for (size_t i = 0; i < count && i < LOGGED_LINES_MAX; i++)
		event_note("change", NULL, "warning: %s",
			   json_string_value(json_array_get(warnings, i)));
	if (count > LOGGED_LINES_MAX)
		event_note("change", NULL, "and %zu more warnings", count - LOGGED_LINES_MAX);
}

static void queued_accept(struct change_queue *queue, struct queued_change *queued,
			  json_t *forecast)
{
	const struct change *change = &queued->change;
	size_t made = change->dry_run ? 0 : json_array_size(queued->changes);
	json_t *reply = json_pack("{sb sO sO}", "changed", made > 0, "changes", queued->changes,
				  "warnings", queued->warnings);

	if (change_reloads(change)) {
		queue->reloads.file_error = (struct error){ "" };
		timing_add(&queue->reloads.timing, clock_ms() - queued->submitted_ms);
		event_note("change", change_fields(change), "reloaded %s", queue->options->path);
	}
	for (size_t i = 0; i < made && i < LOGGED_LINES_MAX; i++)
		event_note("change", change_fields(change), "%s",
			   json_string_value(json_array_get(queued->changes, i)));
	if (made > LOGGED_LINES_MAX)
		event_note("change", change_fields(change), "and %zu more changes",
			   made - LOGGED_LINES_MAX);
	if (!change->done)
		warnings_note(queued->warnings);
	json_object_update(reply, forecast);
	queued_answer(queued, CHANGE_DONE, reply);
}

static bool queued_is_abandoned(const struct queued_change *queued)
{
	return queued->change.is_abandoned && queued->change.is_abandoned(queued->change.context);
}

struct batch change_queue_take(struct change_queue *queue)
{
	const struct queued_change *first = NULL;
	struct queued_change *next = TAILQ_FIRST(&queue->waiting);

	for (size_t count = 0; next && count < BATCH_MAX; count += first != NULL) {
		struct queued_change *queued = next;

		if (first && (first->alone || queued->alone || first->force != queued->force))
			break;
		next = TAILQ_NEXT(queued, link);
		if (queued->change.dry_run && queue->dry_run)
			continue;
		TAILQ_REMOVE(&queue->waiting, queued, link);
		if (queued_is_abandoned(queued)) {
			event_note("change", change_fields(&queued->change),
				   "a request was dropped, as its client had gone");
			queued_answer(queued, CHANGE_FAILED, json_object());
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
			       .detach = first->change.detach,
			       .force = first->force };
}

/* Gives the edited copy, or null if the change is refused. */
static struct model *queued_edit(const struct change_queue *queue, struct queued_change *queued,
				 const struct model *before)
{
	const struct change *change = &queued->change;
	struct edit edit = { .options = queue->options,
			     .request = change->request,
			     .payload = change->payload,
			     .changes = json_array(),
			     .warnings = json_array(),
			     .err = &queued->err };
	struct model *model =
		change->edit ? edit_run(change->edit, &edit, before) : model_copy(before);

	queued->changes = edit.changes;
	queued->warnings = edit.warnings;
	if (!model)
		queued->outcome = edit.is_stale ? CHANGE_STALE : CHANGE_INVALID;
	else if (change->wants_etag && !change->dry_run)
		queued->etag = etag_of(&model->running, edit_text(&edit, "resource"));
	return model;
}

struct model *change_queue_edit(struct change_queue *queue, const struct model *running)
{
	struct model *candidate = NULL;
	struct queued_change *queued;

	TAILQ_FOREACH(queued, &queue->batch, link) {
		struct model *edited = queued_edit(queue, queued, candidate ?: running);

		if (!edited)
			continue;
		shared_release(candidate);
		candidate = edited;
	}
	return candidate;
}

void change_queue_answer(struct change_queue *queue, json_t *changes, json_t *warnings)
{
	struct queued_change *queued;

	while ((queued = TAILQ_FIRST(&queue->batch))) {
		TAILQ_REMOVE(&queue->batch, queued, link);
		json_array_extend(queued->changes, changes);
		json_array_extend(queued->warnings, warnings);
		if (queued->outcome == CHANGE_DONE)
			queued_accept(queue, queued, NULL);
		else
			queued_refuse(queue, queued, queued->outcome, &queued->err);
	}
}

void change_queue_await_forecast(struct change_queue *queue)
{
	queue->dry_run = TAILQ_FIRST(&queue->batch);
	TAILQ_REMOVE(&queue->batch, queue->dry_run, link);
}

void change_queue_answer_dry_run(struct change_queue *queue, json_t *forecast)
{
	queued_accept(queue, queue->dry_run, forecast);
	queue->dry_run = NULL;
}

void change_queue_fail(struct change_queue *queue, const struct error *err)
{
	struct queued_change *queued = TAILQ_FIRST(&queue->batch);

	if (queued && !TAILQ_NEXT(queued, link)) {
		TAILQ_REMOVE(&queue->batch, queued, link);
		queued_refuse(queue, queued, queued->outcome ?: CHANGE_FAILED,
			      queued->outcome ? &queued->err : err);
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
