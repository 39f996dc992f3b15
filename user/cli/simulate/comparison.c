// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/simulate/comparison.h"

#include <math.h>
#include <string.h>

#include "cli/output.h"

#define BAR_CELLS 12

struct column {
	const char *key; /* in JSON and CSV, where shares run from 0 to 1 */
	const char *heading;
	size_t offset;
	double scale; /* for the terminal */
	int decimals;
	const char *unit;
	bool bar;
	double bar_zero;
};

#define FIGURE(member) offsetof(struct figures, member)

static const struct column columns[] = {
	{ "peak_to_mean", "PEAK/MEAN", FIGURE(balance.peak), 1, 3, "", true, 1 },
	{ "variation", "CV", FIGURE(balance.variation), 100, 2, .unit = "%" },
	{ "moved", "MOVED", FIGURE(movement.moved), 100, 2, "%", true, 0 },
	{ "least_moved", "LEAST", FIGURE(movement.least), 100, 2, .unit = "%" },
	{ "needless", "NEEDLESS", FIGURE(movement.needless), 100, 2, .unit = "%" },
	{ "spread", "SPREAD", FIGURE(spread.mean), 1, 2, "", true, 1 },
	{ "spread_most", "MOST", FIGURE(spread.most), 1, 1, .unit = "" },
	{ "largest_heir", "LARGEST-HEIR", FIGURE(cascade), 100, 1, "%", true, 0 },
	{ "build_ms", "BUILD", FIGURE(costs.build_ms), 1, 2, " ms", true, 0 },
	{ "native_bytes", "OWN-FORM", FIGURE(costs.native_bytes), 1.0 / 1024, 1, .unit = " KiB" },
	{ "native_lookup_ns", "LOOKUP", FIGURE(costs.native_ns), 1, 1, .unit = " ns" },
	{ "table_bytes", "TABLE", FIGURE(costs.table_bytes), 1.0 / 1024, 0, .unit = " KiB" },
	{ "table_lookup_ns", "LOOKUP", FIGURE(costs.table_ns), 1, 1, .unit = " ns" },
};

/* The terminal has room for only so many side by side. */
static const size_t section_ends[] = { 5, 8, ARRAY_SIZE(columns) };

static double column_value(const struct column *column, const struct result *result)
{
	return *(const double *)((const char *)&result->figures + column->offset);
}

static struct short_text method_text(const struct table_method *method)
{
	struct short_text out;
	int length = snprintf(out.text, sizeof(out.text), "%s",
			      table_algorithm_names[method->algorithm]);

	if (method->ring_points)
		length += snprintf(out.text + length, sizeof(out.text) - length, "/%u",
				   method->ring_points);
	if (method->max_load)
		snprintf(out.text + length, sizeof(out.text) - length, " <=%g",
			 (double)method->max_load / TABLE_LOAD_SCALE);
	return out;
}

static struct short_text bar_text(double part)
{
	static const char *const eighths[] = { "", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█" };
	struct short_text out = { "" };
	char *end = out.text;

	for (long left = part > 0 ? lround(part * BAR_CELLS * 8) : 0; left > 0; left -= 8)
		end = stpcpy(end, eighths[left < 8 ? left : 8]);
	return out;
}

static void cell_print(struct grid *grid, const struct column *column, const struct result *result,
		       const struct results *group)
{
	double longest = 0;

	grid_cell(grid, "%.*f%s", column->decimals, column->scale * column_value(column, result),
		  column->unit);
	if (!column->bar)
		return;
	array_for_each(other, group)
		longest = fmax(longest, column_value(column, other) - column->bar_zero);
	grid_cell(grid, "%s",
		  bar_text((column_value(column, result) - column->bar_zero) / longest).text);
}

static void section_print(const struct results *group, size_t first, size_t end)
{
	char headings[256] = "ALGORITHM";
	struct grid grid;

	for (size_t i = first; i < end; i++)
		snprintf(strchr(headings, '\0'), sizeof(headings) - strlen(headings), " >%s%s",
			 columns[i].heading, columns[i].bar ? " " : "");
	/* A last heading that is empty needs its own separator. */
	if (columns[end - 1].bar)
		snprintf(strchr(headings, '\0'), sizeof(headings) - strlen(headings), " ");
	grid = grid_begin("  ", headings);
	array_for_each(result, group) {
		grid_cell(&grid, "%s", method_text(&result->method).text);
		for (size_t i = first; i < end; i++)
			cell_print(&grid, &columns[i], result, group);
	}
	putchar('\n');
	grid_finish(&grid);
}

void comparison_print(const struct scenario *scenario, const struct results *results)
{
	for (size_t first = 0; first < results->count; first += scenario->methods.count) {
		const struct results group = { results->items + first, scenario->methods.count };

		printf("%zu backends, %u slots; the change: %s\n", group.items->backends,
		       group.items->size, scenario->change);
		for (size_t i = 0; i < ARRAY_SIZE(section_ends); i++)
			section_print(&group, i ? section_ends[i - 1] : 0, section_ends[i]);
		putchar('\n');
	}
	if (scenario->traffic.count)
		printf("Keys are %zu flows. ", scenario->traffic.count);
	printf("Means of %u trial%s; lower is better throughout.\n"
	       "ring/N has N points for a backend. NEEDLESS moves are between backends that the "
	       "change left\n"
	       "alone. SPREAD is how many backends a key reaches over %d views that each lack %d%% "
	       "of them.\n"
	       "LARGEST-HEIR is the greatest part of a failed backend's keys that one survivor "
	       "inherits.\n",
	       scenario->trials, scenario->trials == 1 ? "" : "s", SPREAD_VIEWS,
	       SPREAD_MISSING_PERCENT);
}

void comparison_print_json(const struct scenario *scenario, const struct results *results)
{
	json_t *rows = json_array();
	json_t *all;

	array_for_each(result, results) {
		const struct table_method *method = &result->method;
		json_t *row = json_pack(
			"{ss so? so? sI si}", "algorithm", table_algorithm_names[method->algorithm],
			"ring_points",
			method->ring_points ? json_integer(method->ring_points) : NULL, "max_load",
			method->max_load ? json_real((double)method->max_load / TABLE_LOAD_SCALE)
					 : NULL,
			"backends", (json_int_t)result->backends, "table_size", result->size);

		for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
			json_object_set_new(row, columns[i].key,
					    json_real(column_value(&columns[i], result)));
		json_array_append_new(rows, row);
	}
	all = json_pack(
		"{ss si so? so}", "change", scenario->change, "trials", scenario->trials, "flows",
		scenario->traffic.count ? json_integer((json_int_t)scenario->traffic.count) : NULL,
		"results", rows);
	output_json(all);
	json_decref(all);
}

void comparison_print_csv(const struct results *results)
{
	printf("algorithm,ring_points,max_load,backends,table_size");
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		printf(",%s", columns[i].key);
	array_for_each(result, results) {
		printf("\n%s,%.0u,", table_algorithm_names[result->method.algorithm],
		       result->method.ring_points);
		if (result->method.max_load)
			printf("%g", (double)result->method.max_load / TABLE_LOAD_SCALE);
		printf(",%zu,%u", result->backends, result->size);
		for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
			printf(",%.8g", column_value(&columns[i], result));
	}
	putchar('\n');
}
