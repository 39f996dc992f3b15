// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/scheduler.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/worker.h"
#include "net/monitor.h"
#include "util/clock.h"
#include "util/events.h"
#include "util/loop.h"

#define RESYNC_MS 5000
/* Some changes of a route, such as a learnt MTU, come with no event. */
#define RESYNCS_PER_ROUTE_LOOKUP 6
#define SETTLE_MS 5
#define FLOOD_MEMORY_MS 5000
#define HEALTH_GATHER_MS 1
/* Passes for news of the network rest this many times as long as they run. */
#define PASS_REST 5

struct scheduler {
	struct scheduler_parts parts;
	struct worker *worker;
	const struct applied_state *applied;
	struct timing swaps;
	bool stopping;

	/* What is due. */
	bool sweep_due;
	bool pass_due;
	bool health_due; /* a probe has news, or a slow start is to take a step */
	bool confirm_due; /* of neighbours */
	bool routes_changed;

	/* The running job. The worker has `pass` to itself until the job ends. */
	int64_t job_began_ms;
	struct pass pass;
	struct batch batch;
	struct model *candidate; /* null if the pass runs the applied model again */
	bool health_in_pass;

	int64_t last_pass_ms; /* how long the last one without changes took */
	unsigned int resyncs;
	int monitor;
	struct loop_events events;
	struct event *settle_timer;
	struct event *health_timer;
	struct event *step_timer;
	struct event *hold_timer;
};

static void scheduler_dispatch(struct scheduler *scheduler);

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

/* Makes the pass's state the applied one. New problems are noted, and added to `warnings`. */
static void scheduler_adopt(struct scheduler *scheduler, struct pass *pass, json_t *warnings)
{
	const struct applied_state *before = scheduler->applied;
	struct applied_state *applied = pass->applied;
	int64_t step_at = applied->model->next_step_at;

	scheduler->parts.applied(scheduler->parts.context, applied);
	health_sync_follow(scheduler->parts.health, applied, &pass->probes, pass->probe_prog);
	probe_plan_free(&pass->probes);
	counter_watch_read(scheduler->parts.counters, scheduler->parts.reconciler->dataplane);
	problems_note(before ? before->problems : NULL, applied->problems, warnings);
	json_array_extend(warnings, pass->offloads);
	json_decref(pass->offloads);
	scheduler->applied = applied;
	shared_release(before);
	if (applied->readiness.due_ms)
		timer_set(scheduler->hold_timer,
			  MAX(applied->readiness.due_ms - clock_ms(), 0) + 1);
	if (step_at)
		timer_set(scheduler->step_timer, MAX(step_at - clock_wall_ms(), 0) + 1);
}

static json_t *detach_describe(const struct applied_state *before)
{
	json_t *lines = json_array();

	array_for_each(interface, &before->interfaces)
		if (interface->state == INTERFACE_ATTACHED)
			json_array_append_new(lines, json_sprintf("%s: detached", interface->name));
	return lines;
}

static void pass_account(struct scheduler *scheduler)
{
	int64_t took_ms = clock_ms() - scheduler->job_began_ms;
	bool has_changes = scheduler->batch.has_changes;
	const struct pass *pass = &scheduler->pass;

	if (!has_changes)
		scheduler->last_pass_ms = took_ms;
	if (pass->swapped && !pass->result)
		timing_add(&scheduler->swaps, took_ms);
	scheduler->swaps.failures += pass->swap_failed;
	if (!pass->result && !pass->dry_run)
		return;
	/*
	 * The news that this pass took has not been acted on. If a change may be to blame, try
	 * again at once; otherwise the next resync does.
	 */
	scheduler->routes_changed |= !pass->same_routes;
	scheduler->pass_due |= has_changes;
	scheduler->health_due |= scheduler->health_in_pass && pass->result && has_changes;
}

static void pass_job(void *context)
{
	reconcile_run(&((struct scheduler *)context)->pass);
}

static void pass_done(void *context)
{
	struct scheduler *scheduler = context;
	struct pass *pass = &scheduler->pass;
	json_t *detached = pass->detach ? detach_describe(scheduler->applied) : NULL;
	json_t *warnings = pass->detach ? NULL : json_array();

	pass_account(scheduler);
	json_array_extend(detached, pass->offloads);
	if (pass->applied)
		scheduler_adopt(scheduler, pass, warnings);
	shared_release(scheduler->candidate);
	scheduler->candidate = NULL;
	if (!pass->result)
		change_queue_accept(scheduler->parts.changes, detached, warnings, pass->moves);
	else if (scheduler->batch.has_changes)
		change_queue_fail(scheduler->parts.changes, &pass->err);
	else
		event_note("problem", NULL, "cannot bring the data plane up to date: %s",
			   pass->err.text);
	json_decref(detached);
	json_decref(warnings);
	json_decref(pass->moves);
	scheduler_dispatch(scheduler);
}

static void pass_start(struct scheduler *scheduler)
{
	/* A request may have overtaken the news of a change that was made before it. */
	scheduler->routes_changed |= monitor_drain(scheduler->monitor) & CHANGED_ROUTES;
	scheduler->pass = (struct pass){
		.reconciler = scheduler->parts.reconciler,
		.model = scheduler->candidate ?: scheduler->applied->model,
		.previous = scheduler->applied->model,
		.published = scheduler->applied,
		.pmtus = *scheduler->parts.pmtus,
		.store = scheduler->batch.store,
		.dry_run = scheduler->batch.dry_run,
		.detach = scheduler->batch.detach,
		.confirm_neighbours = scheduler->confirm_due,
		.same_routes = !scheduler->routes_changed,
		.check = scheduler->parts.check,
	};
	array_unshare(&scheduler->pass.pmtus);
	scheduler->pass_due = false;
	scheduler->routes_changed = false;
	scheduler->confirm_due = false;
	worker_start(scheduler->worker, pass_job, pass_done, scheduler);
}

static void sweep_job(void *context)
{
	const struct scheduler *scheduler = context;

	flow_sweep_run(scheduler->parts.sweep, scheduler->parts.reconciler->dataplane);
}

static bool sweep_finish(struct scheduler *scheduler, int64_t began_ms)
{
	const struct counter_rises *rises = &scheduler->parts.counters->rises;

	return flow_sweep_finish(
		scheduler->parts.sweep, began_ms, &scheduler->applied->services,
		rose_within(rises->events_ms[HB_EVENT_SYNS_UNTRACKED], FLOOD_MEMORY_MS));
}

static void sweep_done(void *context)
{
	struct scheduler *scheduler = context;
	struct change finish = { .edit = edit_backends_finish };

	scheduler->sweep_due = false;
	if (sweep_finish(scheduler, scheduler->job_began_ms))
		finish.request = flow_sweep_due_removals(scheduler->parts.sweep,
							 &scheduler->applied->services);
	/* Ahead of the others, while the counts still hold. */
	if (finish.request)
		change_queue_prepend(scheduler->parts.changes, &finish);
	scheduler_dispatch(scheduler);
}

/*
 * Starts the candidate with the probes' findings. A dry run or a detach cannot share that pass, so
 * after one pass with health such a change goes first: otherwise flapping could starve it.
 */
static void scheduler_take_health(struct scheduler *scheduler)
{
	bool yields =
		scheduler->health_in_pass && change_queue_next_is_alone(scheduler->parts.changes);
	struct error never;

	scheduler->health_in_pass = scheduler->health_due && !yields;
	if (!scheduler->health_in_pass)
		return;
	scheduler->health_due = false;
	scheduler->candidate = model_copy(scheduler->applied->model);
	health_sync_apply(scheduler->parts.health, scheduler->candidate);
	model_settle(scheduler->candidate, &never);
}

/* Starts the next job, if the worker is free and there is one. */
static void scheduler_dispatch(struct scheduler *scheduler)
{
	if (scheduler->stopping || worker_is_busy(scheduler->worker))
		return;
	scheduler->job_began_ms = clock_ms();
	if (scheduler->sweep_due) {
		worker_start(scheduler->worker, sweep_job, sweep_done, scheduler);
		return;
	}
	scheduler_take_health(scheduler);
	scheduler->batch = change_queue_take(scheduler->parts.changes, scheduler->applied->model,
					     &scheduler->candidate);
	/* The change that health gave way to may have been refused. */
	if (scheduler->health_due && !scheduler->candidate && !scheduler->batch.has_changes)
		scheduler_take_health(scheduler);
	if (scheduler->pass_due || scheduler->candidate || scheduler->batch.has_changes)
		pass_start(scheduler);
}

static void on_sweep_timer(UNUSED int fd, UNUSED short what, void *context)
{
	struct scheduler *scheduler = context;

	scheduler->sweep_due |= flow_sweep_is_rested(scheduler->parts.sweep, false);
	scheduler_dispatch(scheduler);
}

static void on_pass_timer(UNUSED int fd, UNUSED short what, void *context)
{
	struct scheduler *scheduler = context;

	scheduler->pass_due = true;
	scheduler_dispatch(scheduler);
}

/* A pass may find a mode that has headroom. */
static void on_counter_timer(int fd, short what, void *context)
{
	const struct scheduler *scheduler = context;
	struct counter_watch *watch = scheduler->parts.counters;

	counter_watch_read(watch, scheduler->parts.reconciler->dataplane);
	if (rose_within(watch->rises.drops_ms[HB_DROP_NO_HEADROOM], COUNTER_WATCH_MS))
		on_pass_timer(fd, what, context);
}

static void on_health_timer(UNUSED int fd, UNUSED short what, void *context)
{
	struct scheduler *scheduler = context;

	scheduler->health_due = true;
	scheduler_dispatch(scheduler);
}

static void on_resync_timer(int fd, short what, void *context)
{
	struct scheduler *scheduler = context;

	scheduler->confirm_due = true;
	pmtus_expire(scheduler->parts.pmtus);
	/* A large answer leaves holes among long-lived blocks, which free() does not give back. */
	malloc_trim(0);
	scheduler->routes_changed |= ++scheduler->resyncs % RESYNCS_PER_ROUTE_LOOKUP == 0;
	on_health_timer(fd, what, scheduler);
}

static void on_network_change(int fd, UNUSED short what, void *context)
{
	struct scheduler *scheduler = context;

	scheduler->routes_changed |= monitor_drain(fd) & CHANGED_ROUTES;
	scheduler_note_network(scheduler);
}

static void on_verdict(int fd, short what, void *context)
{
	eventfd_read(fd, &(eventfd_t){ 0 });
	on_pass_timer(fd, what, context);
}

struct scheduler *scheduler_open(struct event_base *base, const struct scheduler_parts *parts,
				 struct error *err)
{
	struct scheduler *scheduler = mem_alloc(1, sizeof(*scheduler));
	struct loop_events *events = &scheduler->events;

	scheduler->parts = *parts;
	scheduler->monitor = monitor_open(err);
	if (scheduler->monitor < 0 || !(scheduler->worker = worker_open(base, err))) {
		scheduler_close(scheduler);
		return NULL;
	}
	*events = (struct loop_events){ base, .context = scheduler };
	scheduler->health_timer = loop_add_timer(events, on_health_timer);
	scheduler->step_timer = loop_add_timer(events, on_health_timer);
	scheduler->settle_timer = loop_add_timer(events, on_pass_timer);
	scheduler->hold_timer = loop_add_timer(events, on_pass_timer);
	loop_add_interval(events, FLOW_SWEEP_MS, on_sweep_timer);
	loop_add_interval(events, COUNTER_WATCH_MS, on_counter_timer);
	loop_add_interval(events, RESYNC_MS, on_resync_timer);
	loop_add_reader(events, scheduler->monitor, on_network_change);
	return scheduler;
}

void scheduler_close(struct scheduler *scheduler)
{
	if (!scheduler)
		return;
	scheduler->stopping = true;
	worker_close(scheduler->worker);
	change_queue_cancel(scheduler->parts.changes);
	loop_events_free(&scheduler->events);
	if (scheduler->monitor >= 0)
		close(scheduler->monitor);
	shared_release(scheduler->applied);
	free(scheduler);
}

void scheduler_start(struct scheduler *scheduler, struct pass *first)
{
	scheduler_adopt(scheduler, first, NULL);
	loop_add_reader(&scheduler->events, vip_guard_fd(scheduler->parts.reconciler->vip_guard),
			on_verdict);
}

void scheduler_submit(struct scheduler *scheduler, const struct change *change)
{
	change_queue_append(scheduler->parts.changes, change);
	scheduler_dispatch(scheduler);
}

/* The checker calls this in the middle of its own work, so the pass starts from a timer. */
void scheduler_note_health(struct scheduler *scheduler)
{
	if (!evtimer_pending(scheduler->health_timer, NULL))
		timer_set(scheduler->health_timer, HEALTH_GATHER_MS);
}

void scheduler_note_network(struct scheduler *scheduler)
{
	if (!evtimer_pending(scheduler->settle_timer, NULL))
		timer_set(scheduler->settle_timer,
			  MAX(SETTLE_MS, MIN(PASS_REST * scheduler->last_pass_ms, RESYNC_MS)));
}

void scheduler_refresh_flow_counts(struct scheduler *scheduler)
{
	struct flow_sweep *sweep = scheduler->parts.sweep;
	int64_t began_ms = clock_ms();

	if (!flow_sweep_is_rested(sweep, true))
		return;
	if (worker_is_busy(scheduler->worker) || !flow_sweep_is_cheap(sweep)) {
		scheduler->sweep_due = true;
		scheduler_dispatch(scheduler);
		return;
	}
	sweep_job(scheduler);
	sweep_finish(scheduler, began_ms);
}

const struct applied_state *scheduler_applied(const struct scheduler *scheduler)
{
	return scheduler->applied;
}

struct timing scheduler_swaps(const struct scheduler *scheduler)
{
	return scheduler->swaps;
}

bool scheduler_is_stuck(const struct scheduler *scheduler)
{
	return worker_is_stuck(scheduler->worker);
}
