// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The daemon's life: starting from what is stored, and the timers and signals that drive it. */
#include "daemon/daemon.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "api/metrics.h"
#include "net/monitor.h"
#include "util/clock.h"
#include "util/events.h"
#include "util/loop.h"

#define SWEEP_MS 1000
#define JOB_MS_MAX (INT64_C(10) * 60 * 1000)
#define RESYNC_MS 5000
/* Some changes of a route, such as a learnt MTU, come with no event. */
#define RESYNCS_PER_ROUTE_LOOKUP 6
#define SETTLE_MS 5
#define HEALTH_GATHER_MS 1
/* Background work rests this many times as long as it runs. */
#define SWEEP_REST 20
#define PASS_REST 5

static struct model *model_first(const struct file_options *options, bool has_file,
				 struct error *err)
{
	struct buffer text = { 0 };
	struct config_file *file;

	if (has_file && file_read(options->path, INPUT_MAX, &text, err))
		return NULL;
	file = config_file_parse(has_file ? options->path : NULL, text, options->interfaces, err);
	return file ? model_new(file) : NULL;
}

/* The stored model, on top of the file as it is now or of the last good one; or null. */
static struct model *model_at_start(const struct file_options *options, const struct model *stored,
				    bool read_file, struct error *err)
{
	struct edit edit = { .options = options, .err = err };

	edit.model = stored ? model_copy(stored) : model_first(options, read_file, err);
	if (edit.model && ((stored && (read_file ? edit_reload : edit_resume)(&edit)) ||
			   model_settle(edit.model, err))) {
		model_free(edit.model);
		return NULL;
	}
	return edit.model;
}

static int daemon_publish_first(struct daemon *daemon, const struct model *stored, bool read_file,
				struct error *err)
{
	struct model *model = model_at_start(daemon->options, stored, read_file, err);
	struct pass pass = { .reconciler = &daemon->reconciler,
			     .model = model,
			     .previous = stored,
			     .store = !store_has_old_format(daemon->store) };

	reconciler_close(&daemon->reconciler);
	if (model && !reconciler_open(&daemon->reconciler, daemon->store, model, stored,
				      &daemon->pmtus, err)) {
		pass.pmtus = daemon->pmtus;
		array_unshare(&pass.pmtus);
		pass_run(&pass);
		*err = pass.err;
	}
	if (!pass.applied) {
		model_free(model);
		return -1;
	}
	daemon_take(daemon, model, pass.applied, NULL);
	return 0;
}

int daemon_start(struct daemon *daemon, const char *state_directory, struct error *err)
{
	const struct file_options *options = daemon->options;
	struct model *stored;
	bool has_file;
	int result;

	daemon->store = store_open(state_directory, err);
	if (!daemon->store || store_load(daemon->store, &stored, err))
		return -1;
	has_file =
		options->required || (stored && stored->file->path) || !access(options->path, F_OK);
	result = daemon_publish_first(daemon, stored, has_file, err);
	if (result && stored && has_file) {
		daemon->file_error = *err;
		result = daemon_publish_first(daemon, stored, false, err);
		if (!result)
			event_note("problem", NULL, "running the last good configuration: %s",
				   daemon->file_error.text);
	}
	model_free(stored);
	if (result || daemon_listen(daemon, err))
		return -1;
	store_upgrade(daemon->store, daemon->model);
	return 0;
}

static void on_sweep_timer(UNUSED int fd, UNUSED short what, void *context)
{
	struct daemon *daemon = context;

	/* The loop is alive, and the worker is not stuck. */
	if (!worker_is_busy(daemon->worker) || clock_ms() - daemon->job_began_ms < JOB_MS_MAX)
		sd_notify(false, "WATCHDOG=1");
	daemon->sweep_due |= daemon->last_sweep_ms * SWEEP_REST <=
			     MAX(SWEEP_MS, clock_ms() - daemon->swept_at_ms);
	daemon_dispatch(daemon);
}

static void on_settled(UNUSED int fd, UNUSED short what, void *context)
{
	struct daemon *daemon = context;

	daemon->pass_due = true;
	daemon_dispatch(daemon);
}

static void on_health_timer(UNUSED int fd, UNUSED short what, void *context)
{
	struct daemon *daemon = context;

	daemon->health_due = true;
	daemon_dispatch(daemon);
}

/* Later, since a pass that ends may free the very probe that reports. */
static void on_health_changed(void *context)
{
	struct daemon *daemon = context;

	if (!evtimer_pending(daemon->health_timer, NULL))
		timer_set(daemon->health_timer, HEALTH_GATHER_MS);
}

static void on_check_trouble(UNUSED void *context, const char *reason)
{
	event_note("problem", NULL, "%s; this counts against no backend", reason);
}

static int check_steer(void *context, const struct hb_probe_key *key, const struct hb_probe *probe)
{
	const struct probe_prog *probe_prog =
		((struct daemon *)context)->reconciler.probe_links.probe_prog;

	errno = ENODEV;
	return probe_prog ? probe_prog_add(probe_prog, key, probe) : -1;
}

static void check_unsteer(void *context, const struct hb_probe_key *key)
{
	probe_prog_remove(((struct daemon *)context)->reconciler.probe_links.probe_prog, key);
}

static void on_resync_timer(int fd, short what, void *context)
{
	struct daemon *daemon = context;

	daemon->confirm_due = true;
	pmtus_expire(&daemon->pmtus);
	/* A large answer leaves holes among long-lived blocks, which free() does not give back. */
	malloc_trim(0);
	daemon->routes_changed |= ++daemon->resyncs % RESYNCS_PER_ROUTE_LOOKUP == 0;
	on_health_timer(fd, what, daemon);
}

void daemon_settle(struct daemon *daemon)
{
	if (!evtimer_pending(daemon->settle_timer, NULL))
		timer_set(daemon->settle_timer,
			  MAX(SETTLE_MS, MIN(PASS_REST * daemon->last_pass_ms, RESYNC_MS)));
}

static void on_network_change(int fd, UNUSED short what, void *context)
{
	struct daemon *daemon = context;

	daemon->routes_changed |= monitor_drain(fd) & CHANGED_ROUTES;
	daemon_settle(daemon);
}

static void on_signal(int number, UNUSED short what, void *context)
{
	struct daemon *daemon = context;

	if (number == SIGHUP)
		daemon_submit(daemon,
			      (struct change){ .edit = edit_reload, .request = json_object() });
	else
		event_base_loopbreak(daemon->base);
}

struct event *daemon_event(struct daemon *daemon, int fd, short what, event_callback_fn callback)
{
	struct event *event = event_new(daemon->base, fd, what, callback, daemon);

	*array_push(&daemon->events) = event;
	return event;
}

int daemon_open_loop(struct daemon *daemon, struct error *err)
{
	static const int signals[] = { SIGHUP, SIGINT, SIGTERM };

	TAILQ_INIT(&daemon->queue);
	TAILQ_INIT(&daemon->batch);
	daemon->metrics_server =
		(struct metrics_server){ daemon->base, metrics_write, .context = daemon };
	daemon->flow_counts = mem_alloc(1, sizeof(*daemon->flow_counts));
	daemon->next_flow_counts = mem_alloc(1, sizeof(*daemon->next_flow_counts));
	daemon->monitor = monitor_open(err);
	if (daemon->monitor < 0 || !(daemon->worker = worker_open(daemon->base, err)))
		return -1;
	daemon->health_sync.checker =
		checker_open(daemon->base,
			     &(struct checker_hooks){ check_steer, check_unsteer, on_health_changed,
						      on_check_trouble, daemon });
	daemon->health_timer = daemon_event(daemon, -1, 0, on_health_timer);
	daemon->step_timer = daemon_event(daemon, -1, 0, on_health_timer);
	daemon->settle_timer = daemon_event(daemon, -1, 0, on_settled);
	daemon->hold_timer = daemon_event(daemon, -1, 0, on_settled);
	timer_set(daemon_event(daemon, -1, EV_PERSIST, on_sweep_timer), SWEEP_MS);
	timer_set(daemon_event(daemon, -1, EV_PERSIST, on_resync_timer), RESYNC_MS);
	event_add(daemon_event(daemon, daemon->monitor, EV_READ | EV_PERSIST, on_network_change),
		  NULL);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		event_add(daemon_event(daemon, signals[i], EV_SIGNAL | EV_PERSIST, on_signal),
			  NULL);
	return 0;
}

void daemon_close(struct daemon *daemon)
{
	daemon->stopping = true;
	worker_close(daemon->worker);
	health_sync_close(&daemon->health_sync);
	metrics_server_move(&daemon->metrics_server, NULL, &(struct error){ "" });
	array_for_each(event, &daemon->events)
		event_free(*event);
	free(daemon->events.items);
	slow_path_close(daemon->slow_path);
	free(daemon->pmtus.items);
	if (daemon->monitor > 0)
		close(daemon->monitor);
	free(daemon->flow_counts);
	free(daemon->next_flow_counts);
	applied_free(daemon->applied);
	model_free(daemon->model);
	reconciler_close(&daemon->reconciler);
	store_close(daemon->store);
	events_clear();
}
