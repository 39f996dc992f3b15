// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "table/measure.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "table/candidates.h"
#include "util/mem.h"

#define TIMED_BUILDS 3
#define TIMED_LOOKUPS 4096
#define TIMED_NS 10e6

static double slot_keys(const struct experiment *experiment, uint32_t slot)
{
	return experiment->keys ? experiment->keys[slot] : 1;
}

static double all_keys(const struct experiment *experiment)
{
	double total = 0;

	for (uint32_t slot = 0; slot < experiment->spec.size; slot++)
		total += slot_keys(experiment, slot);
	return total;
}

static size_t backends_serving(const struct table_backend *backends, size_t total)
{
	size_t serving = 0;

	for (size_t i = 0; i < total; i++)
		serving += backends[i].weight > 0;
	return serving;
}

static double backends_weight(const struct table_backend *backends, size_t total)
{
	double weight = 0;

	for (size_t i = 0; i < total; i++)
		weight += backends[i].weight;
	return weight;
}

void measure_fail_backends(struct table_backend *backends, size_t total, size_t count,
			   uint64_t seed)
{
	size_t left = backends_serving(backends, total);

	for (size_t i = 0; i < total && count; i++) {
		if (backends[i].weight && hb_hash_reduce(hash_sequence(seed, i), left--) < count) {
			backends[i].weight = 0;
			count--;
		}
	}
}

/* The experiment's backends, to be changed and built again. */
struct variant {
	struct table_spec spec;
	struct table_backend *backends;
	uint16_t *slots;
};

static struct variant variant_of(const struct experiment *experiment)
{
	struct variant variant = {
		.spec = experiment->spec,
		.backends = mem_copy(experiment->spec.backends, experiment->spec.count,
				     sizeof(*variant.backends)),
		.slots = mem_alloc(experiment->spec.size, sizeof(*variant.slots)),
	};

	variant.spec.backends = variant.backends;
	return variant;
}

static struct variant variant_without(const struct experiment *experiment, size_t failures,
				      uint64_t round)
{
	struct variant variant = variant_of(experiment);

	measure_fail_backends(variant.backends, variant.spec.count, failures,
			      hash_sequence(experiment->seed, round));
	table_build(&variant.spec, variant.slots);
	return variant;
}

static void variant_free(struct variant *variant)
{
	free(variant->backends);
	free(variant->slots);
}

struct balance measure_balance(const struct experiment *experiment, const uint16_t *slots)
{
	const struct table_spec *spec = &experiment->spec;
	double keys_per_weight =
		all_keys(experiment) / backends_weight(spec->backends, spec->count);
	double serving = (double)backends_serving(spec->backends, spec->count);
	double *loads = mem_alloc(spec->count, sizeof(*loads));
	struct balance balance = { 0 };
	double squares = 0;
	double sum = 0;

	for (uint32_t slot = 0; slot < spec->size; slot++)
		loads[slots[slot]] += slot_keys(experiment, slot);
	for (size_t i = 0; i < spec->count; i++) {
		double load = spec->backends[i].weight
				      ? loads[i] / (keys_per_weight * spec->backends[i].weight)
				      : 0;

		balance.peak = MAX(balance.peak, load);
		sum += load;
		squares += load * load;
	}
	balance.variation = sqrt(MAX(squares * serving - sum * sum, 0)) / sum;
	free(loads);
	return balance;
}

struct movement measure_movement(const struct experiment *experiment, const uint16_t *slots)
{
	const struct table_backend *before = experiment->spec.backends;
	struct variant after = variant_of(experiment);
	double weight_before = backends_weight(before, after.spec.count);
	double keys = all_keys(experiment);
	struct movement movement = { 0 };
	double weight_after;

	for (size_t i = 0; i < after.spec.count; i++)
		after.backends[i].weight = experiment->weights_after[i];
	weight_after = backends_weight(after.backends, after.spec.count);
	table_build(&after.spec, after.slots);
	for (size_t i = 0; i < after.spec.count; i++)
		movement.least += MAX(after.backends[i].weight / weight_after -
					      before[i].weight / weight_before,
				      0);
	for (uint32_t slot = 0; slot < after.spec.size; slot++) {
		uint16_t from = slots[slot];
		uint16_t to = after.slots[slot];

		if (from == to)
			continue;
		movement.moved += slot_keys(experiment, slot) / keys;
		if (after.backends[from].weight >= before[from].weight &&
		    after.backends[to].weight <= before[to].weight)
			movement.needless += slot_keys(experiment, slot) / keys;
	}
	variant_free(&after);
	return movement;
}

struct spread measure_spread(const struct experiment *experiment)
{
	size_t serving = backends_serving(experiment->spec.backends, experiment->spec.count);
	struct variant views[SPREAD_VIEWS];
	struct spread spread = { 0 };

	for (int view = 0; view < SPREAD_VIEWS; view++)
		views[view] = variant_without(
			experiment,
			MIN(howmany(serving * SPREAD_MISSING_PERCENT, 100), serving - 1), view);
	for (uint32_t slot = 0; slot < experiment->spec.size; slot++) {
		int reached = 0;

		for (int view = 0; view < SPREAD_VIEWS; view++) {
			int first = 0;

			while (views[first].slots[slot] != views[view].slots[slot])
				first++;
			reached += first == view;
		}
		spread.mean += reached * slot_keys(experiment, slot);
		if (slot_keys(experiment, slot) > 0)
			spread.most = MAX(spread.most, reached);
	}
	for (int view = 0; view < SPREAD_VIEWS; view++)
		variant_free(&views[view]);
	spread.mean /= all_keys(experiment);
	return spread;
}

/* Negative if the backend that fails has no keys. */
static double largest_heir(const struct experiment *experiment, const uint16_t *slots, int round)
{
	struct variant after = variant_without(experiment, 1, SPREAD_VIEWS + round);
	double *inherited = mem_alloc(after.spec.count, sizeof(*inherited));
	double largest = 0;
	double estate = 0;

	for (uint32_t slot = 0; slot < after.spec.size; slot++) {
		if (after.backends[slots[slot]].weight)
			continue;
		estate += slot_keys(experiment, slot);
		inherited[after.slots[slot]] += slot_keys(experiment, slot);
		largest = MAX(largest, inherited[after.slots[slot]]);
	}
	free(inherited);
	variant_free(&after);
	return estate > 0 ? largest / estate : -1;
}

double measure_cascade(const struct experiment *experiment, const uint16_t *slots)
{
	int counted = 0;
	double sum = 0;

	if (backends_serving(experiment->spec.backends, experiment->spec.count) < 2)
		return 0;
	/* With few keys, many backends have none, and their failure shows nothing. */
	for (int round = 0; round < 16 * CASCADE_FAILURES && counted < CASCADE_FAILURES; round++) {
		double part = largest_heir(experiment, slots, round);

		counted += part >= 0;
		sum += MAX(part, 0);
	}
	return counted ? sum / counted : 0;
}

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

/* Through `slots`, if given. Each key depends on the last answer, so this is latency. */
static double lookup_ns(const struct table_native *native, const uint16_t *slots, uint32_t size)
{
	double start = now_ns();
	uint64_t hash = 1;
	long count = 0;

	for (; now_ns() - start < TIMED_NS; count += TIMED_LOOKUPS)
		for (int i = 0; i < TIMED_LOOKUPS; i++)
			hash = hash * 6364136223846793005ULL + 1 +
			       (slots ? slots[hb_hash_reduce(hash, size)]
				      : table_native_find(native, hash));
	__asm__ volatile("" : : "r"(hash));
	return (now_ns() - start) / (double)count;
}

struct costs measure_costs(const struct table_spec *spec)
{
	struct table_native *native = table_native_open(spec);
	uint16_t *slots = mem_alloc(spec->size, sizeof(*slots));
	struct costs costs = { .build_ms = INFINITY,
			       .native_bytes = (double)table_native_bytes(native),
			       .table_bytes = (double)(spec->size * sizeof(*slots)) };

	for (int i = 0; i < TIMED_BUILDS; i++) {
		double start = now_ns();

		table_build(spec, slots);
		costs.build_ms = fmin(costs.build_ms, (now_ns() - start) / 1e6);
	}
	costs.native_ns = lookup_ns(native, NULL, 0);
	costs.table_ns = lookup_ns(native, slots, spec->size);
	table_native_close(native);
	free(slots);
	return costs;
}
