/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The running daemon. Requests, timers and netlink events only queue a change or mark the model
 * as due; the worker then makes one pass for all that has come together.
 */
#pragma once

#include <sys/queue.h>

#include "api/metrics_server.h"
#include "daemon/health_sync.h"
#include "daemon/worker.h"
#include "dataplane/slow_path.h"
#include "reconcile/reconcile.h"
#include "state/edit.h"

enum change_outcome {
	CHANGE_DONE,
	CHANGE_INVALID,
	CHANGE_FAILED, /* it was valid, but this host could not carry it out */
};

/* `reply` is {"changed", "changes", "warnings"} or {"error"}, and stays the daemon's. */
typedef void (*change_callback)(void *context, enum change_outcome outcome, const json_t *reply);

struct change {
	edit_function edit; /* null changes nothing in the model */
	json_t *request;
	bool dry_run;
	bool detach;
	change_callback done; /* may be null */
	void *context;

	bool alone; /* it has a pass to itself */
	int64_t submitted_ms;
	json_t *changes;
	json_t *warnings;
	TAILQ_ENTRY(change) link;
};

TAILQ_HEAD(changes, change);

struct timing {
	uint64_t count;
	int64_t ms; /* of them all */
	uint64_t failures;
};

struct daemon {
	struct event_base *base;
	const struct file_options *options;
	struct store *store;
	struct reconciler reconciler;
	struct worker *worker;
	bool stopping;

	struct model *model;
	struct applied_state *applied;
	struct health_sync health_sync;
	struct error file_error; /* why the file on disk is not the one that runs, or "" */

	struct changes queue;
	struct changes batch; /* those in the running pass */
	struct model *candidate;
	struct pass pass;
	int64_t job_began_ms;
	int64_t last_pass_ms; /* how long it took */
	bool pass_due;
	bool confirm_due;
	bool routes_changed;
	unsigned int resyncs;
	bool health_due; /* a probe has news, or a slow start is to take a step */
	bool health_in_pass;

	struct flow_counts *flow_counts;
	struct flow_counts *next_flow_counts;
	int64_t flow_counts_ms; /* when its sweep began */
	int64_t swept_at_ms;
	int64_t last_sweep_ms;
	int sweep_result;
	bool sweep_due;

	struct metrics_server metrics_server;
	struct timing swaps;
	struct timing reloads;

	int monitor;
	struct pmtus pmtus;
	struct slow_path *slow_path;
	struct event *slow_timer;
	ARRAY(struct event *) events;
	struct event *settle_timer;
	struct event *health_timer;
	struct event *step_timer;
	struct event *hold_timer;
};

/* Loads the state and the file, and publishes them. Close the daemon after a failure too. */
int daemon_start(struct daemon *daemon, const char *state_directory, struct error *err);
int daemon_open_loop(struct daemon *daemon, struct error *err);
void daemon_close(struct daemon *daemon);
/* A new event, which lasts until the daemon is closed. */
struct event *daemon_event(struct daemon *daemon, int fd, short what, event_callback_fn callback);
/* Makes a pass due, after a pause in which more news of the network may come. */
void daemon_settle(struct daemon *daemon);
/* Once the program runs: takes the packets that it hands over, and ICMP errors about tunnels. */
int daemon_listen(struct daemon *daemon, struct error *err);

/* Queues a copy of `change`, which takes over its `request`. */
void daemon_submit(struct daemon *daemon, struct change change);
/* Starts the next job, if the worker is free and there is one. */
void daemon_dispatch(struct daemon *daemon);
/* The worker must be free. */
void daemon_start_sweep(struct daemon *daemon);
/* Counts the flows again if the counts are stale: now if that is cheap, or else soon. */
void daemon_refresh_flow_counts(struct daemon *daemon);
/* Makes these the present ones. New problems are noted, and added to `warnings`. */
void daemon_take(struct daemon *daemon, struct model *model, struct applied_state *applied,
		 json_t *warnings);
