// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/output.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/backend_key.h"

#define BOLD "\033[1m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define PLAIN "\033[0m"

static const struct {
	const char *word;
	const char *colour;
} colours[] = {
	{ "up", GREEN },	{ "attached", GREEN },	{ "draining", YELLOW },
	{ "removing", YELLOW }, { "starting", YELLOW }, { "generic", YELLOW },
	{ "down", RED },	{ "detached", RED },	{ "missing", RED },
	{ "blocked", RED },
};

struct grid grid_begin(const char *indent, const char *headings)
{
	struct grid grid = { .indent = indent };

	while (*headings) {
		int length;

		if (*headings == '>') {
			grid.right_aligned |= 1U << grid.columns;
			headings++;
		}
		length = (int)strcspn(headings, " ");
		grid_cell(&grid, "%.*s", length, headings);
		grid.columns++;
		headings += length + (headings[length] == ' ');
	}
	return grid;
}

void grid_cell(struct grid *grid, const char *format, ...)
{
	va_list arguments;
	char text[1024];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	text_make_printable(text);
	*array_push(&grid->cells) = mem_format("%s", text);
}

static int cell_width(const char *text)
{
	return (int)mbstowcs(NULL, text, 0);
}

static const char *cell_colour(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(colours); i++)
		if (!strcmp(text, colours[i].word))
			return colours[i].colour;
	return "";
}

static void grid_print_row(const struct grid *grid, size_t first, const int *widths, bool coloured)
{
	int owed = 0; /* padding is printed only when text follows it */

	fputs(grid->indent, stdout);
	for (size_t column = 0; column < grid->columns; column++) {
		const char *text = grid->cells.items[first + column];
		const char *colour = first ? cell_colour(text) : BOLD;
		int padding = widths[column] - cell_width(text);
		int before = grid->right_aligned >> column & 1 ? padding : 0;

		owed += before;
		if (*text) {
			printf("%*s%s%s%s", owed, "", coloured ? colour : "", text,
			       coloured && *colour ? PLAIN : "");
			owed = 0;
		}
		owed += padding - before + 2;
	}
	putchar('\n');
}

void grid_finish(struct grid *grid)
{
	bool coloured = isatty(STDOUT_FILENO) && !getenv("NO_COLOR");
	int *widths = mem_alloc(grid->columns, sizeof(*widths));

	for (size_t i = 0; i < grid->cells.count; i++)
		widths[i % grid->columns] =
			MAX(widths[i % grid->columns], cell_width(grid->cells.items[i]));
	for (size_t first = 0; first < grid->cells.count; first += grid->columns)
		grid_print_row(grid, first, widths, coloured);
	array_for_each(cell, &grid->cells)
		free(*cell);
	free(grid->cells.items);
	free(widths);
}

void output_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	putchar('\n');
}

const char *field_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

long long field_number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

struct short_text field_backend(const json_t *backend)
{
	struct hb_backend_key key = { .port = (uint16_t)field_number(backend, "port") };
	struct error ignored;

	return addr_parse(field_text(backend, "address"), &key.address, &ignored)
		       ? (struct short_text){ "" }
		       : backend_key_text(&key);
}

bool field_is_nat(const json_t *service)
{
	const char *forward = field_text(service, "forward");

	return !strcmp(forward, "nat") || !strcmp(forward, "dnat");
}

char *field_list(const json_t *object, const char *key)
{
	char *joined = mem_format("%s", field_text(object, key));
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(object, key), i, item) {
		char *before = joined;
		const char *comma = i ? ", " : "";

		if (json_is_string(item))
			joined = mem_format("%s%s%s", before, comma, json_string_value(item));
		else
			joined = mem_format("%s%s%lld", before, comma, json_integer_value(item));
		free(before);
	}
	return joined;
}

struct short_text field_age(const json_t *object, const char *key)
{
	long long seconds = time(NULL) - field_number(object, key);
	struct short_text age = duration_text(seconds > 0 ? seconds * 1000 : 0);

	age.text[strspn(age.text, "0123456789") + 1] = '\0';
	return age;
}

struct short_text amount_text(double amount)
{
	const char *prefix = " kMGT";
	struct short_text out;

	for (; amount >= 999.5 && prefix[1]; prefix++)
		amount /= 1000;
	snprintf(out.text, sizeof(out.text), *prefix == ' ' ? "%.0f" : "%.1f%c", amount, *prefix);
	return out;
}
