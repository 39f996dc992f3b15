// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define BOM "\xef\xbb\xbf"
#define DIGITS "0123456789"
#define BLANK " \t\n"
#define WORD_MAX 32

static const struct {
	const char *name;
	uint32_t ms;
} units[] = { { "d", 86400000 }, { "h", 3600000 }, { "m", 60000 }, { "s", 1000 }, { "ms", 1 } };

int text_order(const void *left, const void *right)
{
	return strcmp(left, right);
}

const char *text_skip_bom(const char *text)
{
	return text + (strncmp(text, BOM, strlen(BOM)) ? 0 : strlen(BOM));
}

char *text_next_item(char **rest)
{
	char *item = strsep(rest, ",");

	if (!item)
		return NULL;
	/* A comma may end the list. */
	if (*rest && !(*rest)[strspn(*rest, BLANK)])
		*rest = NULL;
	item += strspn(item, BLANK);
	for (char *end = strchr(item, '\0'); end > item && strchr(BLANK, end[-1]);)
		*--end = '\0';
	return item;
}

char *text_ungroup_digits(const char *text)
{
	char *copy = mem_alloc(strlen(text) + 1, 1);
	char *to = copy;

	for (const char *at = text; *at; at++)
		if (*at != '_' || at == text || !isdigit((unsigned char)at[-1]) ||
		    !isdigit((unsigned char)at[1]))
			*to++ = *at;
	return copy;
}

int number_parse(const char *text, uint32_t min, uint32_t max, uint32_t *number, struct error *err)
{
	char *digits = text_ungroup_digits(text);
	unsigned long long value = strtoull(digits, NULL, 10);
	bool whole = *digits && !digits[strspn(digits, DIGITS)];

	free(digits);
	if (!whole || value < min || value > max)
		return error_set(err, "\"%.64s\" is not a whole number from %u to %u", text, min,
				 max);
	*number = value;
	return 0;
}

static uint32_t unit_ms(const char *name, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (strlen(units[i].name) == length && !strncasecmp(name, units[i].name, length))
			return units[i].ms;
	return 0;
}

/* In milliseconds; negative if it is no duration. */
static double duration_sum(const char *rest)
{
	double total = 0;

	do {
		size_t digits = strspn(rest, DIGITS ".");
		const char *unit = rest + digits + strspn(rest + digits, " ");
		size_t letters = strcspn(unit, DIGITS " ");
		char *end;
		double amount = strtod(rest, &end);

		if (!digits || end != rest + digits || !unit_ms(unit, letters))
			return -1;
		total += amount * unit_ms(unit, letters);
		rest = unit + letters + strspn(unit + letters, " ");
	} while (*rest);
	return total;
}

int duration_parse(const char *text, uint32_t *ms, struct error *err)
{
	char *plain = text_ungroup_digits(text);
	double total = strcmp(plain, "0") ? duration_sum(plain) : 0;

	free(plain);
	if (total < 0)
		return error_set(err,
				 "\"%.64s\" is not a duration (write it like 500ms, 30s, 5m or 3h)",
				 text);
	if (total > 30.0 * units[0].ms)
		return error_set(err, "\"%.64s\" is longer than the limit of 30d", text);
	*ms = (uint32_t)(total + 0.5);
	return 0;
}

struct short_text duration_text(uint64_t ms)
{
	struct short_text out = { "0s" };
	size_t length = 0;

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (ms >= units[i].ms)
			length += snprintf(out.text + length, sizeof(out.text) - length, "%llu%s",
					   (unsigned long long)(ms / units[i].ms), units[i].name);
		ms %= units[i].ms;
	}
	return out;
}

struct short_text text_first_word(const char *text)
{
	size_t length = strcspn(text, BLANK ":=/");
	struct short_text out;

	length = MIN(length + !!text[length], sizeof(out.text) - sizeof("..."));
	snprintf(out.text, sizeof(out.text), "%.*s%s", (int)length, text,
		 text[length] ? "..." : "");
	return out;
}

/* Edits between two words, not counting letter case. */
static size_t edit_distance(const char *from, const char *to)
{
	size_t length = strnlen(to, WORD_MAX);
	size_t row[WORD_MAX + 1];

	for (size_t j = 0; j <= WORD_MAX; j++)
		row[j] = j;
	for (size_t i = 0; i < WORD_MAX && from[i]; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t replace = diagonal + (tolower((unsigned char)from[i]) !=
						     tolower((unsigned char)to[j - 1]));

			diagonal = row[j];
			row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

void suggestion_consider(struct suggestion *suggestion, const char *known)
{
	size_t distance = edit_distance(suggestion->typed, known);

	if (distance <= 2 && distance < strlen(known) &&
	    (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = known;
		suggestion->distance = distance;
	}
}

struct short_text suggestion_text(const struct suggestion *suggestion)
{
	struct short_text out = { "" };

	if (suggestion->best)
		snprintf(out.text, sizeof(out.text), " (did you mean \"%.40s\"?)",
			 suggestion->best);
	return out;
}
