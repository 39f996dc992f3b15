/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Turns a model and a snapshot of the network into a plan for the data plane. It changes nothing.
 */
#pragma once

#include "dataplane/plan.h"
#include "reconcile/net_snapshot.h"

/* The plan's services and backends are those of the model's pools. */
void planner_make(struct plan *plan, const struct model *model, const struct net_snapshot *net);
/* Plans again all that depends on the health of one service's backends. */
void planner_weigh(struct plan_service *planned, const struct model *model);
/* Afterwards, once `net->vip_links` has its verdicts. */
void planner_add_answers(struct plan *plan, const struct net_snapshot *net);
void planner_free(struct plan *plan);
