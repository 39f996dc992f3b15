/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a dry run tells: which slots a change would move, and which open flows it would break. */
#pragma once

#include "dataplane/dataplane.h"
#include "reconcile/applied_state.h"

struct forecast;

/* Before planning: the forecast is of the time when the backends that are starting have passed. */
void forecast_assume_health(struct model *model);
/* It sweeps the flow table, and holds both states. `planned` has a model and a plan. */
struct forecast *forecast_begin(struct dataplane *dataplane, const struct applied_state *published,
				const struct applied_state *planned, struct error *err);
/*
 * Builds the tables, which takes long but can be done on any thread, and frees the forecast. Gives
 * {"moves": [{"service", "from", "moved"}], "breaks": [{"service", "flows", "at_most", "reason"}]}.
 */
json_t *forecast_finish(struct forecast *forecast);

/* Refuses to move ports between direct return and NAT while their service has open flows. */
int forecast_refuse_nat_switch(struct dataplane *dataplane, const struct config *before,
			       const struct config *after, struct error *err);
