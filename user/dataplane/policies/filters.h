/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Publishes the filters of a plan. New ones go in before the service map that calls for them, and
 * old ones out after it, so a client that is to stay out never gets in meanwhile.
 */
#pragma once

#include "dataplane/tables.h"

struct filter_swaps {
	struct swaps installs;
	ARRAY(uint64_t) digests; /* one for each */
};

struct staged_filters {
	struct filter_swaps early;
	struct filter_swaps late; /* of services whose old one still guards ports that leave them */
};

/* Roughly the memory that building those takes which `published`, which may be null, lacks. */
uint64_t filters_bytes(const struct plan *plan, const struct plan *published);
/* Those that differ from what the program has. */
int filters_stage(const struct program *program, const struct plan *plan,
		  struct staged_filters *staged, struct error *err);
int filters_install(const struct program *program, const struct filter_swaps *staged,
		    struct error *err);
int filters_remove_others(const struct program *program, const struct plan *plan,
			  struct error *err);
void staged_filters_clear(struct staged_filters *staged);
