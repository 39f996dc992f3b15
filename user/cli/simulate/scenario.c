// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/simulate/scenario.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "cli/output.h"
#include "config/json.h"
#include "config/validate.h"

#define DEFAULT_BACKENDS 100
#define DEFAULT_TRIALS 5
#define TRIALS_MAX 10000
#define KEYS_MAX 20000000
#define FIRST_ADDRESS 0x0a000001

const struct flag scenario_flags[] = {
	{ "backends", "N", "numbers of backends to compare (default: 100)", .list = true },
	{ "weights", "N", "their weights, repeated as needed (default: 100)", .list = true },
	{ "config", "FILE", .help = "take the backends, settings and key from a file instead" },
	{ "service", "NAME", .help = "which of its services, if it has several" },
	{ "table-size", "PRIME", "sizes to compare (default: 65537)", .list = true },
	{ "algorithm", "NAME", "modulo, ring, rendezvous, maglev (default: all)", .list = true },
	{ "ring-points", "N", "points for each backend (default: 160 and 1)", .list = true },
	{ "max-load", "X", "caps for ring and rendezvous, or off (default: off)", .list = true },
	{ "add", "N|ADDRESS", "the change: add so many, or these", .list = true },
	{ "remove", "N|ADDRESS", "the change: remove the last so many, or these", .list = true },
	{ "reweight", "[ADDRESS=]WEIGHT", "the change: reweight the first, or these",
	  .list = true },
	{ "fail", "K",
	  .help = "the change: K random ones fail (default, with no other change: 1)" },
	{ "pcap", "FILE", .help = "hash the flows in this capture (default: keys lie evenly)" },
	{ "keys", "N", .help = "hash so many made-up flows" },
	{ "trials", "N", .help = "average over so many hash keys (default: 5; with --config, 1)" },
	{ "csv", .help = "print CSV" },
	{ 0 },
};

struct reading {
	struct scenario *scenario;
	struct invocation *call;
	struct error *err;
	struct config config;
	const struct service *service; /* from the file, or null */
};

#define flag_for_each(reading, name, text)                                                       \
	for (size_t index = 0; ((text) = json_string_value(json_array_get(                       \
					json_object_get((reading)->call->flags, name), index))); \
	     index++)

static int flag_number(struct reading *reading, const char *name, uint32_t min, uint32_t max,
		       uint32_t *number)
{
	const char *text = flag_text(reading->call, name);

	return text && number_parse(text, min, max, number, reading->err)
		       ? error_prefix(reading->err, "--%s", name)
		       : 0;
}

/* By the rules of a setting. With no such flag, it gives the one value `otherwise`. */
static int flag_numbers(struct reading *reading, const char *name, const struct setting *setting,
			uint32_t otherwise, struct numbers *numbers)
{
	const char *text;

	flag_for_each(reading, name, text)
		if (setting->type->parse(setting, text, array_push(numbers), reading->err))
			return error_prefix(reading->err, "--%s", name);
	if (!numbers->count)
		*array_push(numbers) = otherwise;
	return 0;
}

static const struct service *reading_service(const struct reading *reading)
{
	return reading->service ?: service_defaults();
}

static int read_file(struct reading *reading)
{
	const char *name = flag_text(reading->call, "service");
	const struct config *config = &reading->config;

	if (config_load(&reading->config, flag_text(reading->call, "config"), reading->err))
		return -1;
	if (!name && config->services.count != 1)
		return error_set(reading->err, "the file has %zu services; name one with --service",
				 config->services.count);
	reading->service =
		name ? config_require(config, name, reading->err) : config->services.items;
	return reading->service ? 0 : -1;
}

static void methods_add(struct scenario *scenario, uint32_t algorithm, const struct numbers *points,
			const struct numbers *caps)
{
	bool capped = algorithm == TABLE_RING || algorithm == TABLE_RENDEZVOUS;

	for (size_t p = 0; p < (algorithm == TABLE_RING ? points->count : 1); p++)
		for (size_t c = 0; c < (capped ? caps->count : 1); c++)
			*array_push(&scenario->methods) = (struct table_method){
				algorithm, algorithm == TABLE_RING ? points->items[p] : 0,
				capped ? caps->items[c] : 0
			};
}

static int read_methods(struct reading *reading)
{
	const struct setting algorithm = { .type = &value_choice,
					   .choices = table_algorithm_names };
	const struct table_method *own = &reading_service(reading)->method;
	struct numbers algorithms = { 0 };
	struct numbers points = { 0 };
	struct numbers caps = { 0 };
	int result = -(flag_numbers(reading, "algorithm", &algorithm, TABLE_MODULO, &algorithms) ||
		       flag_numbers(reading, "ring-points",
				    setting_find(service_settings, "ring_points"), own->ring_points,
				    &points) ||
		       flag_numbers(reading, "max-load", setting_find(service_settings, "max_load"),
				    own->max_load, &caps));

	if (!flag_given(reading->call, "ring-points") && own->ring_points != 1)
		*array_push(&points) = 1;
	for (int each = TABLE_RING; !flag_given(reading->call, "algorithm") && each >= TABLE_MAGLEV;
	     each--)
		*array_push(&algorithms) = each;
	for (size_t i = 0; i < algorithms.count && !result; i++)
		methods_add(reading->scenario, algorithms.items[i], &points, &caps);
	free(algorithms.items);
	free(points.items);
	free(caps.items);
	return result;
}

static int read_made_up_clusters(struct reading *reading)
{
	const struct setting count = { .type = &value_number,
				       .min = 1,
				       .max = SERVICE_BACKENDS_MAX };
	struct numbers weights = { 0 };
	struct numbers counts = { 0 };
	int result =
		flag_numbers(reading, "weights", setting_find(backend_settings, "weight"),
			     backend_defaults()->weight, &weights)
			?: flag_numbers(reading, "backends", &count,
					flag_given(reading->call, "weights") ? weights.count
									     : DEFAULT_BACKENDS,
					&counts);

	for (size_t c = 0; c < counts.count && !result; c++) {
		struct cluster *cluster = array_push(&reading->scenario->clusters);

		for (uint32_t i = 0; i < counts.items[c]; i++)
			cluster_add(cluster,
				    (struct hb_backend_key){
					    .address = { { htonl(FIRST_ADDRESS + i) }, HB_IPV4 } },
				    weights.items[i % weights.count],
				    weights.items[i % weights.count]);
	}
	free(weights.items);
	free(counts.items);
	return result;
}

/* As when every backend is healthy. */
static void read_service_cluster(struct reading *reading)
{
	struct cluster *cluster = array_push(&reading->scenario->clusters);

	array_for_each(backend, &reading->service->backends) {
		uint32_t weight = backend->draining || backend->backup ? 0 : backend->weight;

		cluster_add(cluster, backend->key, weight, weight);
	}
}

static const struct {
	const char *flag;
	int (*apply)(struct cluster *cluster, const char *text, struct error *err);
} changes[] = { { "reweight", cluster_change_reweight },
		{ "remove", cluster_change_remove },
		{ "add", cluster_change_add } };

static int cluster_check(const struct scenario *scenario, const struct cluster *cluster,
			 struct error *err)
{
	size_t survivors = 0;

	array_for_each(weight, &cluster->weights_after)
		survivors += *weight > 0;
	if (survivors <= scenario->failures)
		return error_set(err,
				 "the change (%s) would leave no backend; --fail 0 is no change",
				 scenario->change);
	if (cluster->backends.count > 2 * SERVICE_BACKENDS_MAX)
		return error_set(err, "more than the limit of %d backends",
				 2 * SERVICE_BACKENDS_MAX);
	array_for_each(size, &scenario->sizes)
		if (*size < cluster->serving || *size < survivors)
			return error_set(err, "%u slots are too few for the backends", *size);
	array_for_each(method, &scenario->methods) {
		uint64_t before = 0;
		uint64_t after = 0;

		for (size_t i = 0; i < cluster->backends.count; i++) {
			before += cluster->backends.items[i].weight / TABLE_WEIGHT_SCALE;
			after += cluster->weights_after.items[i] / TABLE_WEIGHT_SCALE;
		}
		if (config_validate_ring(method, before > after ? before : after, err))
			return -1;
	}
	return 0;
}

static int cluster_read_changes(struct reading *reading, struct cluster *cluster)
{
	const char *text;

	if (!cluster->serving)
		return error_set(reading->err, "no backend has a weight and takes new flows");
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++)
		flag_for_each(reading, changes[i].flag, text)
			if (changes[i].apply(cluster, text, reading->err))
				return error_prefix(reading->err, "--%s", changes[i].flag);
	return cluster_check(reading->scenario, cluster, reading->err);
}

static void change_describe(struct scenario *scenario, const char *verb, char *object)
{
	char *before = scenario->change;

	scenario->change = mem_format("%s%s%s %s", before ?: "", before ? "; " : "", verb, object);
	free(before);
	free(object);
}

static int read_change(struct reading *reading)
{
	struct scenario *scenario = reading->scenario;

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++)
		if (flag_given(reading->call, changes[i].flag))
			change_describe(scenario, changes[i].flag,
					field_list(reading->call->flags, changes[i].flag));
	scenario->failures = !scenario->change;
	if (flag_number(reading, "fail", 0, SERVICE_BACKENDS_MAX, &scenario->failures))
		return -1;
	if (scenario->failures || !scenario->change)
		change_describe(scenario, "fail", mem_format("%u", scenario->failures));
	array_for_each(cluster, &scenario->clusters)
		if (cluster_read_changes(reading, cluster))
			return -1;
	return 0;
}

static int read_flags(struct reading *reading)
{
	struct scenario *scenario = reading->scenario;
	uint32_t keys = 0;

	scenario->hash_key = mem_format("%s", reading->config.hash_key.items);
	scenario->hash = reading_service(reading)->hash;
	scenario->trials = reading->service ? 1 : DEFAULT_TRIALS;
	if (reading->service)
		read_service_cluster(reading);
	else if (read_made_up_clusters(reading))
		return -1;
	if (flag_numbers(reading, "table-size", setting_find(service_settings, "table_size"),
			 reading_service(reading)->table_size, &scenario->sizes) ||
	    flag_number(reading, "trials", 1, TRIALS_MAX, &scenario->trials) ||
	    flag_number(reading, "keys", 1, KEYS_MAX, &keys) || read_methods(reading) ||
	    read_change(reading))
		return -1;
	traffic_invent(&scenario->traffic, keys);
	return 0;
}

static int flags_check_pairs(struct invocation *call)
{
	static const char *const clashes[][2] = { { "config", "backends" },
						  { "config", "weights" },
						  { "pcap", "keys" },
						  { "csv", "json" } };

	for (size_t i = 0; i < ARRAY_SIZE(clashes); i++)
		if (flag_given(call, clashes[i][0]) && flag_given(call, clashes[i][1]))
			return error_set(&call->err, "give --%s or --%s, not both", clashes[i][0],
					 clashes[i][1]);
	return flag_given(call, "service") && !flag_given(call, "config")
		       ? error_set(&call->err, "--service needs --config")
		       : 0;
}

enum exit_status scenario_read(struct scenario *scenario, struct invocation *call)
{
	struct reading reading = { .scenario = scenario, .call = call, .err = &call->err };
	enum exit_status status = EXIT_DONE;

	*scenario = (struct scenario){ 0 };
	if (flags_check_pairs(call))
		return EXIT_MISUSE;
	if (!flag_given(call, "config"))
		config_init(&reading.config);
	else if (read_file(&reading))
		status = EXIT_FAILED;
	if (status == EXIT_DONE && read_flags(&reading))
		status = EXIT_MISUSE;
	if (status == EXIT_DONE && flag_given(call, "pcap") &&
	    traffic_read(&scenario->traffic, flag_text(call, "pcap"), reading.service, &call->err))
		status = EXIT_FAILED;
	config_free(&reading.config);
	return status;
}

void scenario_free(struct scenario *scenario)
{
	array_for_each(cluster, &scenario->clusters) {
		free(cluster->backends.items);
		free(cluster->weights_after.items);
	}
	free(scenario->clusters.items);
	free(scenario->methods.items);
	free(scenario->sizes.items);
	free(scenario->traffic.items);
	free(scenario->hash_key);
	free(scenario->change);
}
