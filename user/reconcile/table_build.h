/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Builds the tables of a plan: only those that changed, and equal ones once. */
#pragma once

#include "dataplane/dataplane.h"
#include "state/model.h"

/* A table as indexes into its service's backends. Zero it to begin. */
struct table_build {
	const struct plan_service *service;
	struct table_spec spec;
	struct table_backend *backends;
	uint16_t *slots;
};

/* Builds the service's table, unless `build` holds an equal one, and stages it. */
int table_build_stage(struct table_build *build, struct dataplane *dataplane,
		      const struct config *config, struct plan_service *service,
		      struct staging *staging, struct error *err);
void table_build_free(struct table_build *build);

/* `published` is what the data plane is known to hold, or null. */
int table_build_plan(struct dataplane *dataplane, const struct config *config, struct plan *plan,
		     const struct plan *published, struct error *err);
/* The kernel memory that this would take, before the old tables go. */
uint64_t table_build_bytes(const struct plan *plan, const struct plan *published);
/* The share of the flows' slots that differ, or -1 if the two are built from the same. */
double table_build_compare(const struct config *old_config, const struct plan_service *old,
			   const struct config *config, const struct plan_service *service);
