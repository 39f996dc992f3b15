// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The commands that look into the data plane: table, which and stats. */
#include <string.h>

#include "cli/client.h"
#include "cli/output.h"
#include "reasons.h"

struct counter {
	const char *name;
	const char *meaning;
};

#define COUNTER(constant, name, meaning) { #name, meaning },

static const struct counter drops[] = { HB_DROPS(COUNTER) };
static const struct counter events[] = { HB_EVENTS(COUNTER) };

static void print_table(const json_t *table)
{
	struct grid grid = grid_begin("", "BACKEND >SLOTS >SHARE");
	long long size = field_number(table, "size");
	json_t *counts = json_object();
	const char *address;
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(table, "slots"), i, item) {
		address = json_string_value(item) ?: "none";
		json_object_set_new(counts, address,
				    json_integer(field_number(counts, address) + 1));
	}
	json_object_foreach(counts, address, item) {
		grid_cell(&grid, "%s", address);
		grid_cell(&grid, "%lld", json_integer_value(item));
		grid_cell(&grid, "%.2f%%", 100 * json_number_value(item) / (double)size);
	}
	printf("service %s: %lld slots, fingerprint %s\n\n", field_text(table, "service"), size,
	       field_text(table, "fingerprint"));
	grid_finish(&grid);
	json_decref(counts);
}

static enum exit_status table_run(struct invocation *call)
{
	return client_show(
		call,
		client_call(call, (struct api_call){ "GET", "services/*/table",
						     .service = call->operands.items[0] }),
		print_table);
}

static void print_which(const json_t *answer)
{
	const char *reason = field_text(answer, "reason");
	const json_t *line;
	size_t i;

	if (*field_text(answer, "backend"))
		printf("%s, in service %s\n", field_text(answer, "backend"),
		       field_text(answer, "service"));
	else if (strcmp(reason, "host") != 0)
		printf("dropped as %s\n", reason);
	else
		puts("passed to this host");
	json_array_foreach(json_object_get(answer, "explanation"), i, line)
		printf("  %s\n", json_string_value(line));
}

static enum exit_status which_run(struct invocation *call)
{
	const char **operand = call->operands.items;
	json_t *query =
		json_pack("{ss ss ss ss*}", "protocol", operand[0], "from", operand[1], "to",
			  operand[2], "connection_id", flag_text(call, "connection-id"));

	return client_show(call,
			   client_call(call, (struct api_call){ "GET", "which", .query = query }),
			   print_which);
}

static void print_counters(const json_t *values, const char *headings,
			   const struct counter *counters, size_t count)
{
	struct grid grid = grid_begin("", headings);

	for (size_t i = 0; i < count; i++) {
		grid_cell(&grid, "%s", counters[i].name);
		grid_cell(&grid, "%lld", field_number(values, counters[i].name));
		grid_cell(&grid, "%s", counters[i].meaning);
	}
	putchar('\n');
	grid_finish(&grid);
}

/* The cells are empty for a backend that has no such figures. */
static void print_nat_cells(struct grid *grid, const json_t *backend)
{
	static const char *const replies[] = { "reply_packets", "reply_bytes" };

	for (size_t i = 0; i < ARRAY_SIZE(replies); i++)
		if (json_object_get(backend, replies[i]))
			grid_cell(grid, "%lld", field_number(backend, replies[i]));
		else
			grid_cell(grid, "%s", "");
	if (field_number(backend, "source_ports"))
		grid_cell(grid, "%lld/%lld", field_number(backend, "source_ports_used"),
			  field_number(backend, "source_ports"));
	else
		grid_cell(grid, "%s", "");
}

static void print_traffic(const json_t *stats)
{
	bool nat = json_is_object(json_object_get(stats, "nat"));
	struct grid grid = grid_begin(
		"", nat ? "SERVICE BACKEND >PACKETS >BYTES >FLOWS >REPLIES >REPLY-BYTES >PORTS"
			: "SERVICE BACKEND >PACKETS >BYTES >FLOWS");
	const json_t *backend;
	size_t i;

	json_array_foreach(json_object_get(stats, "backends"), i, backend) {
		grid_cell(&grid, "%s", field_text(backend, "service"));
		grid_cell(&grid, "%s", field_backend(backend).text);
		grid_cell(&grid, "%lld", field_number(backend, "packets"));
		grid_cell(&grid, "%lld", field_number(backend, "bytes"));
		grid_cell(&grid, "%lld", field_number(backend, "flows"));
		if (nat)
			print_nat_cells(&grid, backend);
	}
	grid_finish(&grid);
}

static void print_stats(const json_t *stats)
{
	const json_t *checks = json_object_get(stats, "checks");

	print_traffic(stats);
	print_counters(json_object_get(stats, "drops"), "DROP >PACKETS MEANING", drops,
		       ARRAY_SIZE(drops));
	print_counters(json_object_get(stats, "events"), "EVENT >PACKETS MEANING", events,
		       ARRAY_SIZE(events));
	printf("\n%lld probes: %lld checks passed, %lld failed, %lld inconclusive; %lld tables "
	       "swapped\n",
	       field_number(checks, "probes"), field_number(checks, "passed"),
	       field_number(checks, "failed"), field_number(checks, "inconclusive"),
	       field_number(stats, "tables_swapped"));
}

static enum exit_status stats_run(struct invocation *call)
{
	return client_show(call, client_call(call, (struct api_call){ "GET", .path = "stats" }),
			   print_stats);
}

static const struct flag which_flags[] = {
	{ "connection-id", "HEX", .help = "for a QUIC packet with that destination id" },
	{ 0 },
};

const struct command inspect_commands[] = {
	{ "table", "SERVICE", "Show a service's table, as the kernel has it", 1, 1,
	  .run = table_run },
	{ "which", "tcp|udp SOURCE:PORT VIP:PORT", "Show where a flow goes, and why", 3, 3,
	  which_flags, .run = which_run },
	{ "stats", "", "Show traffic by backend, and drops by reason", .run = stats_run },
	{ 0 },
};
