// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Turns the queue of changes into passes, and answers each change when its pass has ended. */
#include "daemon/daemon.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "config/diff.h"
#include "net/monitor.h"
#include "util/clock.h"
#include "util/events.h"
#include "util/loop.h"

/* Each change copies the model on the event loop, which must not be held up for long. */
#define BATCH_MS 20
#define LOGGED_LINES_MAX 200

void daemon_submit(struct daemon *daemon, struct change change)
{
	struct change *queued = mem_copy(&change, 1, sizeof(change));

	queued->alone = change.dry_run || change.detach;
	queued->submitted_ms = clock_ms();
	TAILQ_INSERT_TAIL(&daemon->queue, queued, link);
	daemon_dispatch(daemon);
}

static void change_reset(struct change *change)
{
	json_decref(change->changes);
	json_decref(change->warnings);
	change->changes = change->warnings = NULL;
}

static void change_answer(struct change *change, enum change_outcome outcome, json_t *reply)
{
	if (change->done)
		change->done(change->context, outcome, reply);
	json_decref(reply);
	json_decref(change->request);
	change_reset(change);
	free(change);
}

static void timing_add(struct timing *timing, int64_t began_ms)
{
	timing->count++;
	timing->ms += clock_ms() - began_ms;
}

static bool change_reloads(const struct change *change)
{
	return change->edit == edit_reload && !change->dry_run;
}

static void change_refuse(struct daemon *daemon, struct change *change, enum change_outcome outcome,
			  const struct error *err)
{
	if (change_reloads(change)) {
		daemon->file_error = *err;
		daemon->reloads.failures++;
		event_note("change", NULL, "reload refused: %s", err->text);
	}
	change_answer(change, outcome, json_pack("{ss}", "error", err->text));
}

static void change_accept(struct daemon *daemon, struct change *change)
{
	size_t count = json_array_size(change->changes);

	if (change_reloads(change)) {
		daemon->file_error = (struct error){ "" };
		timing_add(&daemon->reloads, change->submitted_ms);
		event_note("change", NULL, "reloaded %s", daemon->options->path);
	}
	for (size_t i = 0; i < count && i < LOGGED_LINES_MAX && !change->dry_run; i++)
		event_note("change", NULL, "%s",
			   json_string_value(json_array_get(change->changes, i)));
	if (count > LOGGED_LINES_MAX && !change->dry_run)
		event_note("change", NULL, "and %zu more changes", count - LOGGED_LINES_MAX);
	change_answer(change, CHANGE_DONE,
		      json_pack("{sb sO sO sO*}", "changed", count && !change->dry_run, "changes",
				change->changes, "warnings", change->warnings, "moves",
				daemon->pass.moves));
}

/* Makes the change to the candidate, or leaves that as it was. */
static int change_apply(struct daemon *daemon, struct change *change, struct error *err)
{
	const struct model *before = daemon->candidate ?: daemon->model;
	struct edit edit = { .options = daemon->options, .request = change->request, .err = err };

	edit.changes = change->changes = json_array();
	edit.warnings = change->warnings = json_array();
	if (!change->edit)
		return 0;
	edit.model = model_copy(before);
	if (change->edit(&edit) || model_settle(edit.model, err)) {
		model_free(edit.model);
		return -1;
	}
	config_describe_changes(&before->running, &edit.model->running, change->changes);
	model_free(daemon->candidate);
	daemon->candidate = edit.model;
	return 0;
}

/* Health goes first, while the candidate still has the shape of the model that is watched. */
static void batch_take_health(struct daemon *daemon)
{
	const struct change *next = TAILQ_FIRST(&daemon->queue);
	struct error never;

	/* It takes turns with changes that need a pass to themselves. */
	daemon->health_in_pass =
		daemon->health_due && !(daemon->health_in_pass && next && next->alone);
	if (!daemon->health_in_pass)
		return;
	daemon->health_due = false;
	daemon->candidate = model_copy(daemon->model);
	health_sync_apply(&daemon->health_sync, daemon->candidate);
	model_settle(daemon->candidate, &never);
}

static void batch_gather(struct daemon *daemon)
{
	int64_t deadline = clock_ms() + BATCH_MS;
	struct error err;

	for (struct change *change = TAILQ_FIRST(&daemon->queue), *next; change; change = next) {
		const struct change *first = TAILQ_FIRST(&daemon->batch);

		next = TAILQ_NEXT(change, link);
		if (first ? first->alone || change->alone || clock_ms() > deadline
			  : change->alone && daemon->candidate)
			break;
		TAILQ_REMOVE(&daemon->queue, change, link);
		if (change_apply(daemon, change, &err))
			change_refuse(daemon, change, CHANGE_INVALID, &err);
		else
			TAILQ_INSERT_TAIL(&daemon->batch, change, link);
	}
}

/* One change of several may be the cause, so each is tried again by itself. */
static void batch_fail(struct daemon *daemon)
{
	struct change *change = TAILQ_FIRST(&daemon->batch);

	if (change && !TAILQ_NEXT(change, link)) {
		TAILQ_REMOVE(&daemon->batch, change, link);
		change_refuse(daemon, change, CHANGE_FAILED, &daemon->pass.err);
		return;
	}
	if (!change)
		event_note("problem", NULL, "cannot bring the data plane up to date: %s",
			   daemon->pass.err.text);
	while ((change = TAILQ_LAST(&daemon->batch, changes))) {
		TAILQ_REMOVE(&daemon->batch, change, link);
		change_reset(change);
		change->alone = true;
		TAILQ_INSERT_HEAD(&daemon->queue, change, link);
	}
}

static void problems_note(const json_t *before, const json_t *after, json_t *warnings)
{
	const char *line;
	json_t *general;

	json_object_foreach((json_t *)before, line, general)
		if (json_is_true(general) && !json_object_get(after, line))
			event_note("problem", NULL, "no longer so: %s", line);
	json_object_foreach((json_t *)after, line, general) {
		if (json_object_get(before, line))
			continue;
		event_note("problem", NULL, "%s", line);
		json_array_append_new(warnings, json_string(line));
	}
}

void daemon_take(struct daemon *daemon, struct model *model, struct applied_state *applied,
		 json_t *warnings)
{
	struct error err;

	if (metrics_server_move(&daemon->metrics_server, model->running.metrics.items, &err))
		applied_add_problem(applied, true, mem_format("%s", err.text));
	health_sync_probes(&daemon->health_sync, model, applied);
	if (daemon->model && daemon->model != model) {
		health_sync_note_changes(&daemon->health_sync, daemon->model, model);
		model_free(daemon->model);
	}
	problems_note(daemon->applied ? daemon->applied->problems : NULL, applied->problems,
		      warnings);
	applied_free(daemon->applied);
	daemon->model = model;
	daemon->applied = applied;
	if (applied->readiness.due_ms)
		timer_set(daemon->hold_timer, MAX(applied->readiness.due_ms - clock_ms(), 0) + 1);
	if (model->next_step_at)
		timer_set(daemon->step_timer, MAX(model->next_step_at - clock_wall_ms(), 0) + 1);
}

static void detach_describe(const struct applied_state *before, json_t *changes)
{
	array_for_each(interface, &before->interfaces)
		if (interface->state == INTERFACE_ATTACHED)
			json_array_append_new(changes,
					      json_sprintf("%s: detached", interface->name));
}

static void pass_job(void *context)
{
	pass_run(&((struct daemon *)context)->pass);
}

static void pass_done(void *context)
{
	struct daemon *daemon = context;
	struct change *change = TAILQ_FIRST(&daemon->batch);
	struct pass *pass = &daemon->pass;
	json_t *warnings = json_array();

	if (!change)
		daemon->last_pass_ms = clock_ms() - daemon->job_began_ms;
	if (pass->swapped && !pass->result)
		timing_add(&daemon->swaps, daemon->job_began_ms);
	daemon->swaps.failures += pass->swap_failed;
	if (change && change->detach && !pass->result)
		detach_describe(daemon->applied, change->changes);
	if (pass->result || pass->dry_run) {
		/* The news of the network that this pass took is still to be acted on. */
		daemon->routes_changed |= !pass->same_routes;
		daemon->pass_due |= change != NULL;
		model_free(daemon->candidate);
		daemon->candidate = NULL;
	}
	if (pass->applied)
		daemon_take(daemon, daemon->candidate ?: daemon->model, pass->applied, warnings);
	/*
	 * The health that went with it is lost. If that alone failed, the next resync tries again.
	 */
	daemon->health_due |= daemon->health_in_pass && pass->result && change;
	daemon->candidate = NULL;
	if (pass->result)
		batch_fail(daemon);
	while ((change = TAILQ_FIRST(&daemon->batch))) {
		TAILQ_REMOVE(&daemon->batch, change, link);
		if (!change->detach)
			json_array_extend(change->warnings, warnings);
		change_accept(daemon, change);
	}
	json_decref(warnings);
	json_decref(pass->moves);
	daemon_dispatch(daemon);
}

static void pass_start(struct daemon *daemon)
{
	const struct change *first = TAILQ_FIRST(&daemon->batch);

	/* A request may have overtaken the news of a change that was made before it. */
	daemon->routes_changed |= monitor_drain(daemon->monitor) & CHANGED_ROUTES;
	daemon->pass = (struct pass){
		.reconciler = &daemon->reconciler,
		.model = daemon->candidate ?: daemon->model,
		.previous = daemon->model,
		.published = daemon->applied,
		.pmtus = daemon->pmtus,
		.dry_run = first && first->dry_run,
		.detach = first && first->detach,
		.confirm_neighbours = daemon->confirm_due,
		.same_routes = !daemon->routes_changed,
		.store = first && first->edit,
	};
	array_unshare(&daemon->pass.pmtus);
	daemon->pass_due = false;
	daemon->routes_changed = false;
	daemon->confirm_due = false;
	worker_start(daemon->worker, pass_job, pass_done, daemon);
}

static void queue_refuse_all(struct daemon *daemon)
{
	struct change *change;

	while ((change = TAILQ_FIRST(&daemon->queue))) {
		TAILQ_REMOVE(&daemon->queue, change, link);
		change_answer(change, CHANGE_FAILED,
			      json_pack("{ss}", "error", "the daemon is stopping"));
	}
}

void daemon_dispatch(struct daemon *daemon)
{
	if (daemon->stopping)
		queue_refuse_all(daemon);
	if (daemon->stopping || worker_is_busy(daemon->worker))
		return;
	daemon->job_began_ms = clock_ms();
	if (daemon->sweep_due) {
		daemon_start_sweep(daemon);
		return;
	}
	batch_take_health(daemon);
	batch_gather(daemon);
	if (daemon->health_due && !daemon->candidate && TAILQ_EMPTY(&daemon->batch))
		batch_take_health(daemon);
	if (daemon->pass_due || daemon->candidate || !TAILQ_EMPTY(&daemon->batch))
		pass_start(daemon);
}
