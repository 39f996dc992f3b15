/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What `simulate` is asked: the flags, read and checked. */
#pragma once

#include "cli/command.h"
#include "cli/simulate/cluster.h"
#include "cli/simulate/traffic.h"
#include "table/table.h"

struct scenario {
	ARRAY(struct cluster) clusters;
	ARRAY(struct table_method) methods;
	struct numbers sizes;
	uint32_t failures; /* picked afresh in each trial */
	uint32_t trials;
	uint32_t hash; /* enum hash_input */
	char *hash_key;
	char *change; /* in words */
	struct traffic traffic; /* empty for evenly spread keys */
};

extern const struct flag scenario_flags[];

/* Free the scenario after a failure too. */
enum exit_status scenario_read(struct scenario *scenario, struct invocation *call);
void scenario_free(struct scenario *scenario);
