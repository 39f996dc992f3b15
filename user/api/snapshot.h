/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The daemon's state at one moment, for the API and the metrics. It is a shared object
 * (util/shared.h), and so are its large parts, which successive snapshots have in common.
 */
#pragma once

#include "dataplane/inspect.h"
#include "health/probe.h"
#include "reconcile/applied_state.h"
#include "reconcile/handshakes.h"
#include "sync/status.h"
#include "util/clock.h"

/* What takes work to bring up to date, and so is only done for those who ask. */
struct snapshot_needs {
	bool backends; /* fresh flow counts, and health reasons */
	const char *service; /* if not null, only its backends need the reasons */
};

struct timing {
	uint64_t count;
	int64_t ms; /* of them all */
	uint64_t failures;
};

struct health_reason {
	const struct applied_backend *backend;
	const char *text; /* as in struct probe, and shared with it */
};

/* Only of backends whose last checks found something wrong, in applied_backend_order(). */
struct health_reasons {
	struct health_reason *items;
	size_t count;
};

/* When each counter last rose, or 0. */
struct counter_rises {
	int64_t drops_ms[HB_COUNTERS_MAX];
	int64_t events_ms[HB_COUNTERS_MAX];
};

static inline bool rose_within(int64_t rose_ms, int64_t ms)
{
	return rose_ms && clock_ms() - rose_ms < ms;
}

struct snapshot {
	const struct applied_state *applied; /* it has the model */
	struct health_reasons health_reasons; /* as far as they were needed */
	const struct flow_counts *flow_counts;
	int64_t flow_counts_ms; /* when their sweep began */
	const struct handshake_troubles *handshakes; /* by the same sweep */
	struct counter_rises rises;
	struct checker_counts checks;
	uint64_t tables_swapped;
	struct timing swaps;
	struct timing reloads;
	struct error file_error; /* why the file on disk is not the one that runs, or "" */
	struct error metrics_error; /* why they are not served, or "" */
	const struct sync_status *sync; /* null while it does not run */
	struct error sync_error; /* why it has not started, or "" */
	struct dataplane *dataplane; /* only for dataplane/inspect.h, and while the daemon runs */
};

/* An empty one. It takes over the references and the reasons that are put into it. */
struct snapshot *snapshot_new(void);

/* Or "". */
const char *snapshot_health_reason(const struct snapshot *snapshot,
				   const struct applied_backend *backend);

static inline void timing_add(struct timing *timing, int64_t ms)
{
	timing->count++;
	timing->ms += ms;
}
