/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Measures of tables. Each is of keys, and so counts a slot by the keys that fall into it. */
#pragma once

#include "table/table.h"

struct experiment {
	struct table_spec spec; /* backends that the change adds are in it, at weight 0 */
	const uint32_t *weights_after; /* for each backend */
	const uint32_t *keys; /* in each slot; null for the same in all */
	uint64_t seed; /* picks the backends that fail */
};

struct balance {
	double peak; /* the greatest load, as a multiple of that backend's fair share */
	double variation; /* the coefficient of variation of those multiples */
};

/* Shares of the keys. */
struct movement {
	double moved;
	double least; /* that would have to move between two perfectly fair tables */
	double needless; /* from a backend that lost no weight to one that gained none */
};

/* How many backends a key reaches, over views that each lack some. */
struct spread {
	double mean;
	double most;
};

struct costs {
	double build_ms;
	double native_bytes;
	double table_bytes;
	double native_ns;
	double table_ns;
};

#define SPREAD_VIEWS 8
#define SPREAD_MISSING_PERCENT 5
#define CASCADE_FAILURES 4

/* `slots` is the table of the experiment's spec. At least one backend has a weight. */
struct balance measure_balance(const struct experiment *experiment, const uint16_t *slots);
struct movement measure_movement(const struct experiment *experiment, const uint16_t *slots);
struct spread measure_spread(const struct experiment *experiment);
/* The largest part of a failed backend's keys that one survivor inherits: a mean over failures. */
double measure_cascade(const struct experiment *experiment, const uint16_t *slots);
/* The one measure that is timed, and so differs from run to run. */
struct costs measure_costs(const struct table_spec *spec);

/* Sets to 0 the weights of `count` backends that have one, picked by the seed. */
void measure_fail_backends(struct table_backend *backends, size_t total, size_t count,
			   uint64_t seed);
