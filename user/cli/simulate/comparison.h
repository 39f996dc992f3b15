/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The results of `simulate`, as tables with bars, as JSON or as CSV. */
#pragma once

#include "cli/simulate/scenario.h"
#include "table/measure.h"

/* Means over the trials. */
struct figures {
	struct balance balance;
	struct movement movement;
	struct spread spread;
	double cascade;
	struct costs costs;
};

struct result {
	size_t backends;
	uint32_t size;
	struct table_method method;
	struct figures figures;
};

/* Each cluster and size has one for each method, in a row. */
struct results {
	struct result *items;
	size_t count;
};

void comparison_print(const struct scenario *scenario, const struct results *results);
void comparison_print_json(const struct scenario *scenario, const struct results *results);
void comparison_print_csv(const struct results *results);
