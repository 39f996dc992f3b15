/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Printing for people (aligned tables, colour on a terminal) and for programs (JSON). */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "util/text.h"

struct grid {
	const char *indent;
	size_t columns;
	uint32_t right_aligned; /* a bit for each column */
	ARRAY(char *) cells;
};

/* `headings` are separated by spaces. One that starts with '>' has its column aligned right. */
struct grid grid_begin(const char *indent, const char *headings);
/* Cells fill the rows from left to right. */
void grid_cell(struct grid *grid, const char *format, ...) PRINTF(2, 3);
/* Prints the grid and frees it. */
void grid_finish(struct grid *grid);

void output_json(const json_t *value);

/* A member of an object; "" or 0 if it is absent. */
const char *field_text(const json_t *object, const char *key);
long long field_number(const json_t *object, const char *key);
/* A backend's `address`, with its `port` if it has one. */
struct short_text field_backend(const json_t *backend);
/* Whether a service forwards by nat or dnat. */
bool field_is_nat(const json_t *service);
/* A member that is a list of words and numbers, joined by ", ". The caller frees it. */
char *field_list(const json_t *object, const char *key);
/* How long ago a member's time was, in its largest unit only. */
struct short_text field_age(const json_t *object, const char *key);
/* Like "1.5M". */
struct short_text amount_text(double amount);
