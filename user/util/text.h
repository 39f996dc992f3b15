/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Numbers, durations and words as people type them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"
#include "util/printable.h"

/* Returned by value, so that `duration_text(ms).text` can be an argument. */
struct short_text {
	char text[64];
};

/* strcmp, for sorting structures that begin with an array of char. */
int text_order(const void *left, const void *right);

const char *text_skip_bom(const char *text);
/* Cuts the next item from `*rest`, a text like "a, b", without its blanks. Null after the last. */
char *text_next_item(char **rest);

/* A copy without the underscores that group digits, as in 2_000_000. The caller frees it. */
char *text_ungroup_digits(const char *text);
int number_parse(const char *text, uint32_t min, uint32_t max, uint32_t *number, struct error *err);
/* "250ms", "1.5s", "5m", "1h30m" or "0", into milliseconds. */
int duration_parse(const char *text, uint32_t *ms, struct error *err);
struct short_text duration_text(uint64_t ms);

/* For a message about a mistyped word, which may have run together with a secret: "sned:...". */
struct short_text text_first_word(const char *text);

/* Finds the known word that a mistyped one most likely meant. */
struct suggestion {
	const char *typed;
	const char *best;
	size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *known);
/* ` (did you mean "weight"?)`, or nothing. */
struct short_text suggestion_text(const struct suggestion *suggestion);
