/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Between the model and the checker: what is to be probed, and what the probes have found. */
#pragma once

#include "api/snapshot.h"
#include "reconcile/reconciler.h"

struct health_sync;

/* `changed` is called when a probe has news for the model. It must not call back in. */
struct health_sync *health_sync_open(struct event_base *base, void (*changed)(void *context),
				     void *context);
void health_sync_close(struct health_sync *sync);

/*
 * Runs the probes, if there are new ones, and holds the state until the next call. It notes an
 * event for each backend whose health differs from the last call's.
 */
void health_sync_follow(struct health_sync *sync, const struct publication *publication);
/* Posts a verdict on each backend whose health differs from that state's, or has done so. */
void health_sync_post(struct health_sync *sync, struct verdict_queue *queue);
/* Of one service's backends, or with null of all. The caller frees them. */
struct health_reasons health_sync_reasons(const struct health_sync *sync, const char *service);
struct checker_counts health_sync_counts(const struct health_sync *sync);
