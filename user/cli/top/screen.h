/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The terminal that `halbach top` draws on, and its pages. */
#pragma once

#include <curses.h>
#include <stdint.h>

#include "cli/command.h"

#define HEADING_ROWS 4

enum colour {
	PLAIN,
	GOOD,
	CHANGING,
	BAD,
};

struct screen {
	json_t *shown; /* the daemon's last answer, or null */
	int64_t sampled_ms; /* when that was asked for */
	int first_row;
	/* For the backends' page. */
	json_t *earlier; /* counters by name, as of the sample before */
	json_t *rates; /* likewise, for each second */
	json_t *ready;
};

struct page {
	void (*sample)(struct screen *screen, struct invocation *call);
	void (*draw)(struct screen *screen); /* only with an answer */
	uint32_t interval_max_ms;
};

extern const struct page backends_page;
extern const struct page clients_page;

/* Until the user quits. */
enum exit_status screen_show(const struct page *page, struct invocation *call,
			     uint32_t interval_ms);
/* It cuts the text off at the right edge, where curses would wrap it. */
void screen_put(attr_t attributes, const char *format, ...) PRINTF(2, 3);
/* Moves to that row below the heading, and gives the list's item for it; or null at the end. */
const json_t *screen_begin_row(struct screen *screen, const json_t *list, int row);

/* The busiest clients of one interval, for a script. */
enum exit_status clients_print_once(struct invocation *call, uint32_t interval_ms);
