// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Wires the daemon's parts together. No other file sees them all. */
#include "daemon/daemon.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "api/metrics_server.h"
#include "api/routes.h"
#include "daemon/journal.h"
#include "daemon/packet_io.h"
#include "daemon/render_queue.h"
#include "daemon/scheduler.h"
#include "daemon/startup.h"
#include "util/events.h"
#include "util/log.h"
#include "util/loop.h"

#define WATCHDOG_MS 1000
#define STOP_LOOK_MS 5
/* For clients to take their answers, once the last change is made. */
#define STOP_GRACE_MS 1000

struct daemon {
	struct loop_events events;
	struct store *store;
	struct journal *journal;
	struct reconciler reconciler;
	struct pmtus pmtus;
	struct flow_sweep sweep;
	struct counter_watch counters;
	struct change_queue *changes;
	struct health_sync *health;
	struct packet_io *packet_io;
	struct sync_driver sync;
	struct scheduler *scheduler;
	struct render_queue *renderings;
	struct api_hooks api_hooks;
	struct control_server *control_server;
	struct metrics_server metrics_server;
	struct error metrics_error;
	struct event *stop_timer;
	int64_t stop_by_ms;
};

static const struct snapshot *on_snapshot(void *context, struct snapshot_needs needs)
{
	struct daemon *daemon = context;
	struct snapshot *snapshot = snapshot_new();
	struct reload_status reloads;

	counter_watch_read(&daemon->counters, daemon->reconciler.dataplane);
	reloads = change_queue_reloads(daemon->changes);
	*snapshot = (struct snapshot){
		.applied = shared_hold(scheduler_applied(daemon->scheduler)),
		.flow_counts = shared_hold(daemon->sweep.counts),
		.flow_counts_ms = daemon->sweep.counts_ms,
		.handshakes = shared_hold(daemon->sweep.handshakes),
		.rises = daemon->counters.rises,
		.checks = health_sync_counts(daemon->health),
		.tables_swapped = daemon->reconciler.dataplane->tables_swapped,
		.swaps = scheduler_swaps(daemon->scheduler),
		.reloads = reloads.timing,
		.file_error = reloads.file_error,
		.metrics_error = daemon->metrics_error,
		.sync = sync_driver_status(&daemon->sync),
		.sync_error = daemon->sync.error,
		.dataplane = daemon->reconciler.dataplane,
	};
	if (needs.backends)
		snapshot->health_reasons = health_sync_reasons(daemon->health, needs.service);
	return snapshot;
}

static bool on_count_flows(void *context)
{
	return scheduler_refresh_flow_counts(((struct daemon *)context)->scheduler);
}

static void on_swept(void *context)
{
	const struct daemon *daemon = context;

	if (daemon->renderings)
		render_queue_resume(daemon->renderings);
}

static void on_render(void *context, const struct rendering *rendering)
{
	render_queue_append(((struct daemon *)context)->renderings, rendering);
}

static void on_submit(void *context, const struct change *change)
{
	scheduler_submit(((struct daemon *)context)->scheduler, change);
}

static void on_health_changed(void *context)
{
	scheduler_note_health(((struct daemon *)context)->scheduler);
}

static void on_pmtu_fell(void *context)
{
	scheduler_note_network(((struct daemon *)context)->scheduler);
}

/* Only of a new endpoint. Otherwise forwarding comes first, and a taken port is only reported. */
static int config_check_metrics(const struct config *config, const struct config *previous,
				struct error *err)
{
	return previous ? metrics_server_check(config->metrics.items, previous->metrics.items, err)
			: 0;
}

static void on_applied(void *context, const struct applied_state *applied)
{
	struct daemon *daemon = context;
	struct error err = { "" };

	if (metrics_server_move(&daemon->metrics_server, applied->model->running.metrics.items,
				&err) &&
	    strcmp(err.text, daemon->metrics_error.text) != 0)
		event_note("problem", NULL, "%s", err.text);
	daemon->metrics_error = err;
	packet_io_follow(daemon->packet_io, applied);
	sync_driver_follow(&daemon->sync, daemon->reconciler.dataplane, applied);
	sync_driver_tell_counts(&daemon->sync, daemon->sweep.counts);
}

static void on_watchdog_timer(UNUSED int fd, UNUSED short what, void *context)
{
	const struct daemon *daemon = context;

	if (!scheduler_is_stuck(daemon->scheduler) && !render_queue_is_stuck(daemon->renderings))
		sd_notify(false, "WATCHDOG=1");
}

/* A change that is under way ends, and is answered, before the daemon does. */
static void on_stop_timer(UNUSED int fd, UNUSED short what, void *context)
{
	struct daemon *daemon = context;
	bool working = scheduler_is_busy(daemon->scheduler);

	if (working || !daemon->stop_by_ms)
		daemon->stop_by_ms = clock_ms() + STOP_GRACE_MS;
	if (working ||
	    (control_server_is_busy(daemon->control_server) && clock_ms() < daemon->stop_by_ms))
		timer_set(daemon->stop_timer, STOP_LOOK_MS);
	else
		event_base_loopbreak(daemon->events.base);
}

static void on_signal(int number, short what, void *context)
{
	struct daemon *daemon = context;

	if (number == SIGHUP) {
		scheduler_submit(daemon->scheduler, &(struct change){ .edit = edit_reload,
								      .request = json_object(),
								      .uid = NO_UID });
		return;
	}
	sd_notify(false, "STOPPING=1");
	scheduler_stop(daemon->scheduler);
	on_stop_timer(-1, what, daemon);
}

/* Close the daemon after a failure too. */
static int daemon_open(struct daemon *daemon, struct event_base *base,
		       const struct daemon_options *options, struct error *err)
{
	static const int signals[] = { SIGHUP, SIGINT, SIGTERM };
	struct scheduler_parts parts;

	*daemon = (struct daemon){
		.events = { base, .context = daemon },
		.changes = change_queue_open(&options->file),
		.health = health_sync_open(base, on_health_changed, daemon),
		.packet_io = packet_io_open(base, &daemon->pmtus, on_pmtu_fell, daemon),
		.api_hooks = { on_render, on_submit, daemon },
		.metrics_server = { base, .hooks = &daemon->api_hooks },
	};
	flow_sweep_init(&daemon->sweep);
	parts = (struct scheduler_parts){ .reconciler = &daemon->reconciler,
					  .changes = daemon->changes,
					  .sweep = &daemon->sweep,
					  .counters = &daemon->counters,
					  .health = daemon->health,
					  .pmtus = &daemon->pmtus,
					  .sync = &daemon->sync,
					  .check = config_check_metrics,
					  .applied = on_applied,
					  .swept = on_swept,
					  .context = daemon };
	daemon->control_server = control_server_open(base, options->socket, options->socket_group,
						     routes_handle, &daemon->api_hooks, err);
	if (!daemon->control_server || sync_driver_open(&daemon->sync, err) ||
	    !(daemon->scheduler = scheduler_open(base, &parts, err)))
		return -1;
	daemon->renderings = render_queue_open(
		base, (struct snapshot_source){ on_count_flows, on_snapshot, daemon }, err);
	if (!daemon->renderings)
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		loop_add_signal(&daemon->events, signals[i], on_signal);
	loop_add_interval(&daemon->events, WATCHDOG_MS, on_watchdog_timer);
	daemon->stop_timer = loop_add_timer(&daemon->events, on_stop_timer);
	daemon->store = store_open(options->state_directory, err);
	if (daemon->store)
		daemon->journal = journal_open(options->state_directory, err);
	return daemon->journal ? 0 : -1;
}

static int daemon_start(struct daemon *daemon, const struct file_options *options,
			struct error *err)
{
	struct startup startup = { .options = options,
				   .store = daemon->store,
				   .reconciler = &daemon->reconciler,
				   .pmtus = &daemon->pmtus,
				   .check = config_check_metrics };

	if (startup_run(&startup, err))
		return -1;
	scheduler_start(daemon->scheduler);
	change_queue_set_file_error(daemon->changes, &startup.file_error);
	if (*startup.file_error.text)
		event_note("problem", NULL, "running the last good configuration: %s",
			   startup.file_error.text);
	if (packet_io_listen(daemon->packet_io, daemon->reconciler.dataplane, err))
		return -1;
	store_upgrade(daemon->store, scheduler_applied(daemon->scheduler)->model);
	return 0;
}

/* The directory may have been removed since the last look. No pass is running now. */
static void daemon_leave_state(const struct daemon *daemon)
{
	struct error err;

	if (store_refresh(daemon->store, scheduler_applied(daemon->scheduler)->model, &err))
		log_line("%s", err.text);
}

/* The workers end first, since their last jobs still use the other parts. */
static void daemon_close(struct daemon *daemon)
{
	render_queue_close(daemon->renderings);
	daemon->renderings = NULL;
	scheduler_close(daemon->scheduler);
	sync_driver_close(&daemon->sync);
	health_sync_close(daemon->health);
	metrics_server_move(&daemon->metrics_server, NULL, &(struct error){ "" });
	loop_events_free(&daemon->events);
	packet_io_close(daemon->packet_io);
	change_queue_close(daemon->changes);
	flow_sweep_free(&daemon->sweep);
	free(daemon->pmtus.items);
	reconciler_close(&daemon->reconciler);
	journal_close(daemon->journal);
	store_close(daemon->store);
	control_server_close(daemon->control_server);
	events_clear();
}

int daemon_run(const struct daemon_options *options, struct error *err)
{
	struct event_base *base = event_base_new();
	struct daemon daemon;
	int result;

	if (!base)
		return error_set(err, "cannot start the event loop: %m");
	result = daemon_open(&daemon, base, options, err)
			 ?: daemon_start(&daemon, &options->file, err);
	if (!result) {
		log_line("ready");
		sd_notify(false, "READY=1");
		event_base_dispatch(base);
		daemon_leave_state(&daemon);
		log_line("stopping; what is attached keeps forwarding");
	}
	daemon_close(&daemon);
	event_base_free(base);
	return result;
}
