/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The backends that `simulate` works on, and the changes that can be made to them. */
#pragma once

#include "table/table.h"
#include "util/error.h"

struct numbers {
	uint32_t *items;
	size_t count;
};

/* One set of backends, and what the change makes of it. */
struct cluster {
	ARRAY(struct table_backend) backends; /* those that are added come last, at weight 0 */
	struct numbers weights_after;
	size_t serving;
};

/* The weights are as in the configuration. */
void cluster_add(struct cluster *cluster, struct hb_backend_key key, uint32_t before,
		 uint32_t after);

/* Each takes one value of the flag with its name. */
int cluster_change_add(struct cluster *cluster, const char *text, struct error *err);
int cluster_change_remove(struct cluster *cluster, const char *text, struct error *err);
int cluster_change_reweight(struct cluster *cluster, const char *text, struct error *err);
