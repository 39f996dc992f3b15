// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/receiver/report.h"

#include <stdlib.h>

#include "cli/output.h"

static const struct {
	const char *name;
	const char *meaning;
} counters[] = {
#define X(id, name, meaning) { name, meaning },
	RX_COUNTERS(X)
#undef X
};

json_t *receiver_report_lists(const struct receiver_config *config)
{
	json_t *vips = json_array();
	json_t *sources = json_array();
	json_t *ports = json_array();

	array_for_each(vip, &config->vips)
		json_array_append_new(vips, json_string(addr_text(vip).text));
	array_for_each(source, &config->sources)
		json_array_append_new(sources, json_string(receiver_source_text(source).text));
	array_for_each(port, &config->ports)
		json_array_append_new(ports, json_integer(*port));
	return json_pack("{so so so}", "vips", vips, "from", sources, "tunnel_ports", ports);
}

static void report_config(json_t *report, const struct receiver_host *host)
{
	const struct receiver_config *config = &host->own.config;
	json_t *missing = json_array();

	array_for_each(vip, &config->vips)
		if (!receiver_host_address(host, receiver_host_home(host, host->link)->ifindex,
					   vip))
			json_array_append_new(missing, json_string(addr_text(vip).text));
	json_object_update_new(report, receiver_report_lists(config));
	json_object_set_new(report, "missing_vips", missing);
	json_object_set_new(report, "mtu",
			    json_integer(config->mtu
						 ?: host->link ? host->link->mtu
							       : 0));
}

static void report_unit(json_t *report, const struct receiver_host *host, const char *device,
			const struct receiver_unit *unit)
{
	char *path = receiver_unit_path(device);

	json_object_set_new(report, "saved",
			    json_boolean(receiver_unit_restores(unit, device, &host->own.config)));
	json_object_set_new(report, "unit", unit->text ? json_string(path) : json_null());
	if (unit->foreign)
		json_object_set_new(report, "other_namespace", json_true());
	free(path);
}

json_t *receiver_report(const struct receiver_host *host, const char *device,
			const struct receiver_unit *unit, struct error *err)
{
	bool up = receiver_exists(&host->own);
	uint64_t counts[RX_COUNTER_COUNT] = { 0 };
	json_t *packets;
	json_t *report;

	if (up && receiver_count(&host->own, counts, err))
		return NULL;
	report = json_object();
	json_object_set_new(report, "device", json_string(device));
	json_object_set_new(report, "state", json_string(up ? "up" : "down"));
	report_config(report, host);
	report_unit(report, host, device, unit);
	packets = json_object();
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		json_object_set_new(packets, counters[i].name, json_integer((json_int_t)counts[i]));
	json_object_set_new(report, "counters", packets);
	return report;
}

/* An empty list prints `otherwise`, or no line if that is null. */
static void print_list(const json_t *report, const char *label, const char *key,
		       const char *otherwise)
{
	char *list = field_list(report, key);

	if (*list || otherwise)
		printf("  %-10s %s\n", label, *list ? list : otherwise);
	free(list);
}

static void print_saved(const json_t *report)
{
	const char *unit = field_text(report, "unit");

	if (json_is_true(json_object_get(report, "saved")))
		printf("  %-10s in %s\n", "saved", unit);
	else if (json_object_get(report, "other_namespace"))
		printf("  %-10s no: units are for another network namespace\n", "saved");
	else if (*unit)
		printf("  %-10s no: %s is disabled or has other settings\n", "saved", unit);
	else
		printf("  %-10s no: it ends with a reboot (add --save)\n", "saved");
}

static void print_counters(const json_t *packets)
{
	struct grid grid = grid_begin("  ", "OUTCOME >PACKETS MEANING");

	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		grid_cell(&grid, "%s", counters[i].name);
		grid_cell(&grid, "%lld", field_number(packets, counters[i].name));
		grid_cell(&grid, "%s", counters[i].meaning);
	}
	putchar('\n');
	grid_finish(&grid);
}

static void print_removed(const json_t *removed)
{
	static const char *const lists[][2] = { { "vips", "VIPs" },
						{ "from", "from" },
						{ "tunnel_ports", "UDP ports" } };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		char *list = field_list(removed, lists[i][0]);

		if (*list)
			printf("  %-10s %s %s\n", "removed", lists[i][1], list);
		free(list);
	}
}

void receiver_report_print(const json_t *report, bool with_counters)
{
	printf("receiver on %s: %s%s\n", field_text(report, "device"), field_text(report, "state"),
	       json_is_false(json_object_get(report, "changed")) ? " (no change)" : "");
	print_removed(json_object_get(report, "removed"));
	if (!json_array_size(json_object_get(report, "vips"))) {
		print_list(report, "saved in", "unit", NULL);
		return;
	}
	print_list(report, "VIPs", "vips", NULL);
	print_list(report, "not on lo", "missing_vips", NULL);
	print_list(report, "from", "from", "nowhere: only `forward: l2` works without --from");
	if (json_array_size(json_object_get(report, "from"))) {
		print_list(report, "UDP ports", "tunnel_ports", NULL);
		printf("  %-10s %lld\n", "MTU", field_number(report, "mtu"));
	}
	print_saved(report);
	if (with_counters)
		print_counters(json_object_get(report, "counters"));
}
