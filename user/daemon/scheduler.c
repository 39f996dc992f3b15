// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/scheduler.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/failover_lane.h"
#include "daemon/forecaster.h"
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
/* Passes for news of the network rest this many times as long as they run. */
#define PASS_REST 5

struct scheduler {
	struct scheduler_parts parts;
	struct worker *worker;
	struct failover_lane *lane;
	struct forecaster *forecaster;
	const struct applied_state *applied;
	struct timing swaps;
	bool stopping;

	/* What is due. */
	bool sweep_due;
	bool pass_due;
	bool resync_due;
	bool routes_changed;

	/* The running job. The worker has `pass` to itself until the job ends. */
	int64_t job_began_ms;
	struct pass pass;
	bool pass_was_due; /* so it runs even if all its changes are invalid */
	bool sweep_awaited; /* by a rendering */

	int64_t last_pass_ms; /* how long the last one without changes took */
	unsigned int resyncs;
	int monitor;
	struct loop_events events;
	struct event *settle_timer;
	struct event *step_timer;
	struct event *hold_timer;
};

static void scheduler_dispatch(struct scheduler *scheduler);

static void problems_note(const json_t *before, const json_t *after)
{
	const char *line;
	json_t *general;

	json_object_foreach((json_t *)before, line, general)
		if (json_is_true(general) && !json_object_get(after, line))
			event_note("problem", NULL, "no longer so: %s", line);
	json_object_foreach((json_t *)after, line, general)
		if (!json_object_get(before, line))
			event_note("problem", NULL, "%s", line);
}

/* Has the event loop follow the state that a pass or a failover has last published. */
static void scheduler_adopt(struct scheduler *scheduler)
{
	struct publication publication = reconciler_take_publication(scheduler->parts.reconciler);
	const struct applied_state *applied = publication.applied;
	const struct applied_state *before = scheduler->applied;
	int64_t step_at = applied->model->next_step_at;

	if (applied != before) {
		scheduler->parts.applied(scheduler->parts.context, applied);
		health_sync_follow(scheduler->parts.health, &publication);
		probe_plan_free(&publication.probes);
		counter_watch_read(scheduler->parts.counters,
				   scheduler->parts.reconciler->dataplane);
		problems_note(before ? before->problems : NULL, applied->problems);
	}
	scheduler->applied = applied;
	shared_release(before);
	failover_lane_wake(scheduler->lane);
	if (applied == before)
		return;
	if (applied->readiness.due_ms)
		timer_set(scheduler->hold_timer,
			  MAX(applied->readiness.due_ms - clock_ms(), 0) + 1);
	if (step_at)
		timer_set(scheduler->step_timer, MAX(step_at - clock_steady_ms(), 0) + 1);
}

/* Who answers ARP depends on health too, and only a pass can change that. */
static void scheduler_follow_failover(struct scheduler *scheduler)
{
	scheduler->pass_due |= scheduler->applied->net.vip_links.count > 0;
}

static void on_failover(void *context, struct failover_result result, int64_t took_ms)
{
	struct scheduler *scheduler = context;

	scheduler_adopt(scheduler);
	scheduler_follow_failover(scheduler);
	if (result.swapped)
		timing_add(&scheduler->swaps, took_ms);
	scheduler->swaps.failures += result.failed;
	scheduler->pass_due |= result.failed;
	scheduler_dispatch(scheduler);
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
	const struct pass *pass = &scheduler->pass;

	if (!pass->has_changes && pass->model)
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
	scheduler->pass_due |= pass->has_changes && (pass->result || scheduler->pass_was_due);
}

/* Without changes the model is still settled again, for slow starts and removals. */
static struct model *pass_make_model(struct scheduler *scheduler)
{
	struct pass *pass = &scheduler->pass;
	struct model *model = change_queue_edit(scheduler->parts.changes, pass->previous);
	struct error never;

	if (model)
		return model;
	pass->has_changes = pass->store = pass->dry_run = false;
	if (!scheduler->pass_was_due)
		return NULL;
	model = model_copy(pass->previous);
	model_settle(model, &never);
	return model;
}

static void pass_job(void *context)
{
	struct scheduler *scheduler = context;
	struct pass *pass = &scheduler->pass;

	pass->model = pass_make_model(scheduler);
	if (pass->model)
		reconcile_run(pass);
	shared_release(pass->model);
	shared_release(pass->sync);
	free(pass->pmtus.items);
	/* A large answer leaves holes among long-lived blocks, which free() does not give back. */
	if (pass->resync)
		malloc_trim(0);
}

static void pass_done(void *context)
{
	struct scheduler *scheduler = context;
	struct pass *pass = &scheduler->pass;
	json_t *detached = pass->detach ? detach_describe(pass->published) : NULL;

	pass_account(scheduler);
	json_array_extend(detached, pass->offloads);
	json_array_extend(pass->problems, pass->offloads);
	scheduler_adopt(scheduler);
	if (pass->failed_over)
		scheduler_follow_failover(scheduler);
	if (pass->result && !pass->has_changes)
		event_note("problem", NULL, "cannot bring the data plane up to date: %s",
			   pass->err.text);
	if (pass->result && pass->has_changes) {
		change_queue_fail(scheduler->parts.changes, &pass->err);
	} else if (pass->forecast) {
		change_queue_await_forecast(scheduler->parts.changes);
		forecaster_start(scheduler->forecaster, pass->forecast);
	} else {
		change_queue_answer(scheduler->parts.changes, detached,
				    pass->detach ? NULL : pass->problems);
	}
	json_decref(detached);
	json_decref(pass->offloads);
	json_decref(pass->problems);
	shared_release(pass->published);
	scheduler_dispatch(scheduler);
}

static void on_forecast(void *context, json_t *forecast)
{
	struct scheduler *scheduler = context;

	change_queue_answer_dry_run(scheduler->parts.changes, forecast);
	scheduler_dispatch(scheduler);
}

static void pass_start(struct scheduler *scheduler, struct batch batch)
{
	/* A request may have overtaken the news of a change that was made before it. */
	scheduler->routes_changed |= monitor_drain(scheduler->monitor) & CHANGED_ROUTES;
	scheduler->pass = (struct pass){
		.reconciler = scheduler->parts.reconciler,
		.previous = scheduler->applied->model,
		.published = shared_hold(scheduler->applied),
		.pmtus = *scheduler->parts.pmtus,
		.sync = sync_driver_status(scheduler->parts.sync),
		.has_changes = batch.has_changes,
		.store = batch.store,
		.dry_run = batch.dry_run,
		.detach = batch.detach,
		.force = batch.force,
		.resync = scheduler->resync_due,
		.same_routes = !scheduler->routes_changed,
		.check = scheduler->parts.check,
	};
	array_unshare(&scheduler->pass.pmtus);
	scheduler->pass_was_due = scheduler->pass_due || scheduler->routes_changed;
	scheduler->pass_due = false;
	scheduler->routes_changed = false;
	scheduler->resync_due = false;
	worker_start(scheduler->worker, pass_job, pass_done, scheduler);
}

static void sweep_job(void *context)
{
	const struct scheduler *scheduler = context;
	struct reconciler *reconciler = scheduler->parts.reconciler;
	struct flow_sweep *sweep = scheduler->parts.sweep;
	const struct applied_state *applied = reconciler_published(reconciler);

	flow_sweep_run(sweep, reconciler->dataplane);
	if (sweep->fresh) {
		routers_learn(&reconciler->routers, reconciler->netlink, &applied->net,
			      &sweep->fresh->clients);
		routers_remember(&reconciler->routers, reconciler->dataplane->program);
	}
	shared_release(applied);
}

static bool sweep_finish(struct scheduler *scheduler)
{
	const struct counter_rises *rises = &scheduler->parts.counters->rises;

	return flow_sweep_finish(
		scheduler->parts.sweep, scheduler->job_began_ms, &scheduler->applied->services,
		rose_within(rises->events_ms[HB_EVENT_SYNS_UNTRACKED], FLOOD_MEMORY_MS));
}

static bool sweep_has_all_flows(const struct scheduler *scheduler, const struct sync_status *sync)
{
	if (!sync)
		return !scheduler->applied->model->running.sync_peers.count;
	return sync_status_has_all(sync) && sync_status_is_counted(sync, scheduler->job_began_ms);
}

static void sweep_done(void *context)
{
	struct scheduler *scheduler = context;
	const struct sync_status *sync = sync_driver_status(scheduler->parts.sync);
	struct change finish = { .edit = edit_backends_finish, .uid = NO_UID };

	scheduler->sweep_due = false;
	if (scheduler->parts.sweep->fresh)
		sync_status_complete_counts(sync, scheduler->parts.sweep->fresh);
	if (sweep_finish(scheduler))
		finish.request = flow_sweep_due_removals(scheduler->parts.sweep,
							 &scheduler->applied->services,
							 sweep_has_all_flows(scheduler, sync));
	shared_release(sync);
	sync_driver_tell_counts(scheduler->parts.sync, scheduler->parts.sweep->counts);
	/* Ahead of the others, while the counts still hold. */
	if (finish.request)
		change_queue_prepend(scheduler->parts.changes, &finish);
	if (scheduler->sweep_awaited) {
		scheduler->sweep_awaited = false;
		scheduler->parts.swept(scheduler->parts.context);
	}
	scheduler_dispatch(scheduler);
}

/* Starts the next job, if the worker is free and there is one. */
static void scheduler_dispatch(struct scheduler *scheduler)
{
	struct batch batch;

	if (scheduler->stopping)
		change_queue_cancel(scheduler->parts.changes);
	if (scheduler->stopping || worker_is_busy(scheduler->worker))
		return;
	scheduler->job_began_ms = clock_ms();
	if (scheduler->sweep_due) {
		worker_start(scheduler->worker, sweep_job, sweep_done, scheduler);
		return;
	}
	batch = change_queue_take(scheduler->parts.changes);
	if (scheduler->pass_due || batch.has_changes)
		pass_start(scheduler, batch);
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

/* A retry is for those that could not be stored, or have found no room. */
static void scheduler_merge_blocks(const struct scheduler *scheduler, bool retry)
{
	const struct blocks *heard = sync_driver_heard_blocks(scheduler->parts.sync);

	if (heard && (!retry || heard->all.count > heard->active ||
		      scheduler->applied->model->blocks->active < BLOCKS_MAX))
		change_queue_append(scheduler->parts.changes,
				    &(struct change){ .edit = edit_merge_blocks,
						      .payload = heard,
						      .uid = NO_UID });
	else
		shared_release(heard);
}

static void on_resync_timer(int fd, short what, void *context)
{
	struct scheduler *scheduler = context;

	scheduler->resync_due = true;
	pmtus_expire(scheduler->parts.pmtus);
	scheduler_merge_blocks(scheduler, true);
	scheduler->routes_changed |= ++scheduler->resyncs % RESYNCS_PER_ROUTE_LOOKUP == 0;
	on_pass_timer(fd, what, scheduler);
}

static void on_network_change(int fd, UNUSED short what, void *context)
{
	struct scheduler *scheduler = context;

	scheduler->routes_changed |= monitor_drain(fd) & CHANGED_ROUTES;
	scheduler_note_network(scheduler);
}

/* From the guard of the VIPs. */
static void on_verdict(int fd, short what, void *context)
{
	eventfd_read(fd, &(eventfd_t){ 0 });
	on_pass_timer(fd, what, context);
}

static void on_sync_news(int fd, short what, void *context)
{
	eventfd_read(fd, &(eventfd_t){ 0 });
	scheduler_merge_blocks(context, false);
	on_pass_timer(fd, what, context);
}

struct scheduler *scheduler_open(struct event_base *base, const struct scheduler_parts *parts,
				 struct error *err)
{
	struct scheduler *scheduler = mem_alloc(1, sizeof(*scheduler));
	const struct failover_lane_parts lane = { parts->reconciler, parts->health, on_failover,
						  scheduler };
	struct loop_events *events = &scheduler->events;

	scheduler->parts = *parts;
	scheduler->monitor = monitor_open(err);
	if (scheduler->monitor < 0 || !(scheduler->worker = worker_open(base, err)) ||
	    !(scheduler->forecaster = forecaster_open(base, on_forecast, scheduler, err)) ||
	    !(scheduler->lane = failover_lane_open(base, &lane, err))) {
		scheduler_close(scheduler);
		return NULL;
	}
	*events = (struct loop_events){ base, .context = scheduler };
	scheduler->step_timer = loop_add_timer(events, on_pass_timer);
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
	forecaster_close(scheduler->forecaster);
	failover_lane_close(scheduler->lane);
	change_queue_cancel(scheduler->parts.changes);
	loop_events_free(&scheduler->events);
	if (scheduler->monitor >= 0)
		close(scheduler->monitor);
	shared_release(scheduler->applied);
	free(scheduler);
}

void scheduler_stop(struct scheduler *scheduler)
{
	scheduler->stopping = true;
	scheduler_dispatch(scheduler);
}

bool scheduler_is_busy(const struct scheduler *scheduler)
{
	return worker_is_busy(scheduler->worker) || forecaster_is_busy(scheduler->forecaster);
}

void scheduler_start(struct scheduler *scheduler)
{
	scheduler_adopt(scheduler);
	scheduler->sweep_due = true;
	scheduler_dispatch(scheduler);
	loop_add_reader(&scheduler->events, vip_guard_fd(scheduler->parts.reconciler->vip_guard),
			on_verdict);
	loop_add_reader(&scheduler->events, scheduler->parts.sync->changed, on_sync_news);
}

void scheduler_submit(struct scheduler *scheduler, const struct change *change)
{
	change_queue_append(scheduler->parts.changes, change);
	scheduler_dispatch(scheduler);
}

void scheduler_note_health(struct scheduler *scheduler)
{
	failover_lane_wake(scheduler->lane);
}

void scheduler_note_network(struct scheduler *scheduler)
{
	if (!evtimer_pending(scheduler->settle_timer, NULL))
		timer_set(scheduler->settle_timer,
			  MAX(SETTLE_MS, MIN(PASS_REST * scheduler->last_pass_ms, RESYNC_MS)));
}

bool scheduler_refresh_flow_counts(struct scheduler *scheduler)
{
	const struct flow_sweep *sweep = scheduler->parts.sweep;

	if (scheduler->stopping || !flow_sweep_is_rested(sweep, true))
		return false;
	/* Before the first sweep there are no counts at all. */
	scheduler->sweep_awaited = !sweep->ended_ms || (!worker_is_busy(scheduler->worker) &&
							flow_sweep_is_cheap(sweep));
	scheduler->sweep_due = true;
	scheduler_dispatch(scheduler);
	return scheduler->sweep_awaited;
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
	return worker_is_stuck(scheduler->worker) || failover_lane_is_stuck(scheduler->lane);
}
