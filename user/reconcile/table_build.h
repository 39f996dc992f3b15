/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Builds the tables of a plan: only those that changed, and equal ones once. */
#pragma once

#include "dataplane/dataplane.h"
#include "state/model.h"

/* `published` is what the data plane is known to hold, or null. */
int table_build_plan(struct dataplane *dataplane, const struct config *config, struct plan *plan,
		     const struct plan *published, struct error *err);
/* For each service that would change: [{"service", "moved"}], the share of its flows' slots. */
json_t *table_build_compare(const struct config *old_config, const struct plan *old,
			    const struct config *config, const struct plan *plan);
