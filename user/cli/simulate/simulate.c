// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Runs the trials of a scenario. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/simulate/comparison.h"
#include "layout.h"
#include "util/clock.h"

#define PROGRESS_ON_TERMINAL_MS 200
#define PROGRESS_IN_LOG_MS 2000

struct trial_progress {
	size_t done;
	size_t total;
	int64_t shown_ms;
	bool shown;
};

static void progress_step(struct trial_progress *progress)
{
	bool terminal = isatty(STDERR_FILENO);

	if (++progress->done == progress->total) {
		if (progress->shown && terminal)
			fputs("\r\033[K", stderr);
	} else if (clock_ms() - progress->shown_ms >=
		   (terminal ? PROGRESS_ON_TERMINAL_MS : PROGRESS_IN_LOG_MS)) {
		fprintf(stderr, "simulating: %zu of %zu trials%c", progress->done, progress->total,
			terminal ? '\r' : '\n');
		progress->shown_ms = clock_ms();
		progress->shown = true;
	}
}

/* By the data plane's own hash. Null for evenly spread keys. */
static uint32_t *keys_by_slot(const struct scenario *scenario, const struct table_spec *spec)
{
	const struct hb_service head = { spec->size,
					 scenario->hash == HASH_SOURCE ? HB_SERVICE_HASH_SOURCE : 0,
					 .key = spec->key.flows };
	uint32_t *keys = scenario->traffic.count ? mem_alloc(spec->size, sizeof(*keys)) : NULL;

	for (size_t i = 0; keys && i < scenario->traffic.count; i++) {
		const struct flow *flow = &scenario->traffic.items[i];
		const struct hb_tuple tuple = { flow->source.word, flow->destination.word,
						flow->ports, flow->protocol,
						flow->source.family == HB_IPV6 };

		keys[hb_table_slot(&head, &tuple)]++;
	}
	return keys;
}

static uint32_t *weights_after_failures(const struct cluster *cluster, uint32_t failures,
					uint64_t seed)
{
	size_t count = cluster->backends.count;
	struct table_backend *after = mem_alloc(count, sizeof(*after));
	uint32_t *weights = mem_alloc(count, sizeof(*weights));

	for (size_t i = 0; i < count; i++)
		after[i].weight = cluster->weights_after.items[i];
	measure_fail_backends(after, count, failures, seed);
	for (size_t i = 0; i < count; i++)
		weights[i] = after[i].weight;
	free(after);
	return weights;
}

/* The first trial has the configuration's own key, and so the very table that it would get. */
static struct figures trial_run(const struct scenario *scenario, const struct cluster *cluster,
				const struct result *result, uint32_t trial)
{
	char *key = mem_format("%s%.0u", scenario->hash_key, trial);
	uint32_t *weights = weights_after_failures(cluster, scenario->failures, trial);
	uint16_t *slots = mem_alloc(result->size, sizeof(*slots));
	struct experiment experiment = {
		.spec = { result->method, result->size, .backends = cluster->backends.items,
			  .count = cluster->backends.count },
		.weights_after = weights,
		.seed = trial,
	};
	struct figures figures;
	uint32_t *keys;

	table_key_derive(key, &experiment.spec.key);
	experiment.keys = keys = keys_by_slot(scenario, &experiment.spec);
	table_build(&experiment.spec, slots);
	figures = (struct figures){
		.balance = measure_balance(&experiment, slots),
		.movement = measure_movement(&experiment, slots),
		.spread = measure_spread(&experiment),
		.cascade = measure_cascade(&experiment, slots),
		.costs = trial ? result->figures.costs : measure_costs(&experiment.spec),
	};
	free(keys);
	free(slots);
	free(weights);
	free(key);
	return figures;
}

static void mean_add(double *mean, double value, uint32_t earlier)
{
	*mean += (value - *mean) / (earlier + 1);
}

static void result_run(struct result *result, const struct scenario *scenario,
		       const struct cluster *cluster, struct trial_progress *progress)
{
	struct figures *means = &result->figures;

	for (uint32_t trial = 0; trial < scenario->trials; trial++) {
		struct figures figures = trial_run(scenario, cluster, result, trial);

		mean_add(&means->balance.peak, figures.balance.peak, trial);
		mean_add(&means->balance.variation, figures.balance.variation, trial);
		mean_add(&means->movement.moved, figures.movement.moved, trial);
		mean_add(&means->movement.least, figures.movement.least, trial);
		mean_add(&means->movement.needless, figures.movement.needless, trial);
		mean_add(&means->spread.mean, figures.spread.mean, trial);
		mean_add(&means->spread.most, figures.spread.most, trial);
		mean_add(&means->cascade, figures.cascade, trial);
		means->costs = figures.costs;
		progress_step(progress);
	}
}

static struct results scenario_run(const struct scenario *scenario)
{
	struct trial_progress progress = { .total = scenario->clusters.count *
						    scenario->sizes.count *
						    scenario->methods.count * scenario->trials,
					   .shown_ms = clock_ms() };
	struct results results = { 0 };

	array_for_each(cluster, &scenario->clusters) {
		array_for_each(size, &scenario->sizes) {
			array_for_each(method, &scenario->methods) {
				struct result *result = array_push(&results);

				*result = (struct result){ cluster->serving, *size,
							   .method = *method };
				result_run(result, scenario, cluster, &progress);
			}
		}
	}
	return results;
}

static enum exit_status simulate_run(struct invocation *call)
{
	struct scenario scenario;
	enum exit_status status = scenario_read(&scenario, call);

	if (status == EXIT_DONE) {
		struct results results = scenario_run(&scenario);

		if (flag_given(call, "csv"))
			comparison_print_csv(&results);
		else
			(call->json ? comparison_print_json : comparison_print)(&scenario,
										&results);
		free(results.items);
	}
	scenario_free(&scenario);
	return status;
}

const struct command simulate_commands[] = {
	{ "simulate", "[OPTION]...",
	  "Compare algorithms and table sizes, and see what a change moves",
	  .flags = scenario_flags, .run = simulate_run },
	{ 0 },
};
