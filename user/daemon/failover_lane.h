/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Takes the probes' verdicts to the tables, on a thread that does nothing else. */
#pragma once

#include "daemon/health_sync.h"
#include "reconcile/failover.h"

struct failover_lane;

struct failover_lane_parts {
	struct reconciler *reconciler;
	struct health_sync *health;
	/* On the event loop, after each run that has published a state. */
	void (*published)(void *context, struct failover_result result, int64_t took_ms);
	void *context;
};

struct failover_lane *failover_lane_open(struct event_base *base,
					 const struct failover_lane_parts *parts,
					 struct error *err);
void failover_lane_close(struct failover_lane *lane);
/* A probe has news, or the health checks have begun to follow another state. */
void failover_lane_wake(struct failover_lane *lane);
bool failover_lane_is_stuck(const struct failover_lane *lane);
