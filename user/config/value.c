// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/value.h"

#include <ctype.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "config/check.h"
#include "table/table.h"
#include "util/addr.h"

#define LOAD_MAX 100

static int number_read(const struct setting *setting, const char *text, void *item,
		       struct error *err)
{
	return number_parse(text, setting->min, setting->max, item, err);
}

static json_t *number_show(UNUSED const struct setting *setting, const void *item)
{
	return json_integer(*(const uint32_t *)item);
}

static bool is_prime(uint32_t number)
{
	for (uint32_t divisor = 2; divisor * divisor <= number; divisor++)
		if (number % divisor == 0)
			return false;
	return true;
}

/* The setting's maximum is prime. */
static int prime_read(const struct setting *setting, const char *text, void *item,
		      struct error *err)
{
	uint32_t next;

	if (number_read(setting, text, item, err))
		return -1;
	for (next = *(uint32_t *)item; !is_prime(next);)
		next++;
	if (next != *(uint32_t *)item)
		return error_set(err, "%s is not prime (the next prime is %u)", text, next);
	return 0;
}

static int duration_read(const struct setting *setting, const char *text, void *item,
			 struct error *err)
{
	uint32_t *ms = item;

	if (duration_parse(text, ms, err))
		return -1;
	if (*ms < setting->min || *ms > setting->max)
		return error_set(err, "%.64s is outside the limits of %s to %s", text,
				 duration_text(setting->min).text,
				 duration_text(setting->max).text);
	return 0;
}

static json_t *duration_show(UNUSED const struct setting *setting, const void *item)
{
	return json_string(duration_text(*(const uint32_t *)item).text);
}

/* YAML has several spellings of true and false. */
static const char *truth_spelling(const char *text)
{
	if (!strcasecmp(text, "yes") || !strcasecmp(text, "on"))
		return "true";
	return !strcasecmp(text, "no") || !strcasecmp(text, "off") ? "false" : text;
}

bool value_is_off(const char *text)
{
	return !strcasecmp(truth_spelling(text), "false");
}

static int choice_read(const struct setting *setting, const char *text, void *item,
		       struct error *err)
{
	for (uint32_t i = 0; setting->choices[i]; i++) {
		if (*text &&
		    !strcasecmp(truth_spelling(text), truth_spelling(setting->choices[i]))) {
			*(uint32_t *)item = i;
			return 0;
		}
	}
	return error_set(err, "\"%s\" is not one of %s", text_first_word(text).text,
			 setting_placeholder(setting).text);
}

static json_t *choice_show(const struct setting *setting, const void *item)
{
	const char *word = setting->choices[*(const uint32_t *)item];

	if (!strcmp(word, "true") || !strcmp(word, "false"))
		return json_boolean(*word == 't');
	return json_string(word);
}

static int text_check(const struct setting *setting, const char *text, UNUSED void *item,
		      struct error *err)
{
	if (strlen(text) < setting->min || strlen(text) > setting->max)
		return error_set(err, "must be %u to %u bytes long", setting->min, setting->max);
	return 0;
}

static json_t *text_show(UNUSED const struct setting *setting, const void *item)
{
	return json_string(item);
}

static int address_read(UNUSED const struct setting *setting, const char *text, void *item,
			struct error *err)
{
	return addr_parse_unicast(text, item, err);
}

static json_t *address_show(UNUSED const struct setting *setting, const void *item)
{
	return json_string(addr_text(item).text);
}

int value_parse_part(const char *start, const char *end, uint32_t max, uint32_t *number,
		     struct error *err)
{
	char *part;
	int result;

	start += strspn(start, " ");
	while (end > start && end[-1] == ' ')
		end--;
	part = mem_format("%.*s", (int)(end - start), start);
	result = number_parse(part, 1, max, number, err);
	free(part);
	return result;
}

static int range_parse(const char *text, struct port_range *range, struct error *err)
{
	const char *dash = strchrnul(text, '-');
	uint32_t first;
	uint32_t last;

	if (value_parse_part(text, dash, UINT16_MAX, &first, err) ||
	    value_parse_part(*dash ? dash + 1 : text, strchr(text, '\0'), UINT16_MAX, &last, err))
		return -1;
	*range = (struct port_range){ first, last };
	return 0;
}

static int ports_read(UNUSED const struct setting *setting, const char *text, void *item,
		      struct error *err)
{
	struct port_range *range = item;

	*range = (struct port_range){ 0, UINT16_MAX };
	if (strcasecmp(text, "any") != 0 && range_parse(text, range, err))
		return error_set(
			err,
			"\"%.64s\" is not a port from 1 to 65535, a range like 8000-8100, or any",
			text);
	return range->first > range->last ? error_set(err, "the range %.64s runs backwards", text)
					  : 0;
}

static int statuses_read(UNUSED const struct setting *setting, const char *text, void *item,
			 struct error *err)
{
	struct port_range *range = item;

	if (*text >= '0' && *text <= '9' && !strcasecmp(text + 1, "xx"))
		*range = (struct port_range){ (*text - '0') * 100, (*text - '0') * 100 + 99 };
	else if (range_parse(text, range, err))
		range->first = 0;
	if (range->first < 200 || range->first > range->last || range->last > 599)
		return error_set(
			err,
			"\"%.64s\" is not an HTTP status from 200 to 599, or a range like 200-299",
			text);
	return 0;
}

static json_t *ports_show(UNUSED const struct setting *setting, const void *item)
{
	const struct port_range *range = item;

	if (!range->first)
		return json_string("any");
	return range->first == range->last ? json_integer(range->first)
					   : json_sprintf("%u-%u", range->first, range->last);
}

static int interface_read(UNUSED const struct setting *setting, const char *text, void *item,
			  struct error *err)
{
	struct short_text printable;

	snprintf(printable.text, sizeof(printable.text), "%s", text);
	text_make_printable(printable.text);
	if (!*text || strlen(text) >= IFNAMSIZ || strpbrk(text, " /:") ||
	    strcmp(text, printable.text) != 0)
		return error_set(err, "\"%.64s\" is not an interface name", text);
	memcpy(item, text, strlen(text) + 1);
	return 0;
}

static int quorum_read(const struct setting *setting, const char *text, void *item,
		       struct error *err)
{
	const char *percent = strchr(text, '%');
	uint32_t *quorum = item;

	if (!percent)
		return number_read(setting, text, item, err);
	if (percent[1] || value_parse_part(text, percent, 100, quorum, err))
		return error_set(err, "\"%.64s\" is not a whole percentage from 1%% to 100%%",
				 text);
	*quorum |= QUORUM_PERCENT;
	return 0;
}

static json_t *quorum_show(UNUSED const struct setting *setting, const void *item)
{
	uint32_t quorum = *(const uint32_t *)item;

	return quorum & QUORUM_PERCENT ? json_sprintf("%u%%", quorum & ~QUORUM_PERCENT)
				       : json_integer(quorum);
}

static int load_read(UNUSED const struct setting *setting, const char *text, void *item,
		     struct error *err)
{
	char *plain = text_ungroup_digits(text);
	char *end;
	double load = strtod(plain, &end);
	bool decimal = !*end && !plain[strspn(plain, "0123456789.")];

	free(plain);
	*(uint32_t *)item = 0;
	if (value_is_off(text))
		return 0;
	if (!decimal || load < 1 || load > LOAD_MAX)
		return error_set(err, "\"%.64s\" is not a number from 1 to %d, like 1.05, or off",
				 text, LOAD_MAX);
	/* Downwards, since it is a bound; the small addition undoes binary rounding. */
	*(uint32_t *)item = (uint32_t)(load * TABLE_LOAD_SCALE + 1e-6);
	return 0;
}

static json_t *load_show(UNUSED const struct setting *setting, const void *item)
{
	uint32_t load = *(const uint32_t *)item;

	return load ? json_real((double)load / TABLE_LOAD_SCALE) : json_string("off");
}

static int url_path_check(const struct setting *setting, const char *text, void *item,
			  struct error *err)
{
	for (const char *at = text; *at; at++)
		if (*text != '/' || !isgraph((unsigned char)*at) || *at == '#')
			return error_set(
				err,
				"must begin with /, and have spaces and the like written as %%20");
	return text_check(setting, text, item, err);
}

static int host_check(const struct setting *setting, const char *text, void *item,
		      struct error *err)
{
	for (const char *at = text; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("-._", *at))
			return error_set(
				err, "\"%.64s\" is not a host name (leave out any scheme and port)",
				text);
	return text_check(setting, text, item, err);
}

static int file_check(const struct setting *setting, const char *text, void *item,
		      struct error *err)
{
	if (*text == '/')
		return text_check(setting, text, item, err);
	/* It may be the content that has been put there. */
	return setting->secret ? error_set(err, "this must be the absolute path of a file")
			       : error_set(err, "\"%.64s\" is not an absolute path", text);
}

static int bytes_check(UNUSED const struct setting *setting, const char *text, UNUSED void *item,
		       struct error *err)
{
	return check_bytes_parse(text, &(struct check_bytes){ 0 }, err);
}

static int question_check(UNUSED const struct setting *setting, const char *text, UNUSED void *item,
			  struct error *err)
{
	return check_question_parse(text, &(struct check_bytes){ 0 }, err);
}

static int endpoint_check(UNUSED const struct setting *setting, const char *text, UNUSED void *item,
			  struct error *err)
{
	struct hb_addr address;
	uint16_t port;

	if (addr_parse_listener(text, &address, &port, err))
		return -1;
	return port ? 0 : error_set(err, "the port may not be 0");
}

const struct value_type value_number = { SHAPE_SINGLE, 0, "N", number_read, .format = number_show };
const struct value_type value_prime = { SHAPE_SINGLE, 0, "PRIME", prime_read,
					.format = number_show };
const struct value_type value_duration = { SHAPE_SINGLE, 0, "TIME", duration_read,
					   .format = duration_show };
const struct value_type value_choice = { SHAPE_SINGLE, 0, NULL, choice_read,
					 .format = choice_show };
const struct value_type value_choices = { SHAPE_SET, 0, NULL, choice_read, .format = choice_show };
const struct value_type value_text = { SHAPE_TEXT, 1, "TEXT", text_check, .format = text_show };
const struct value_type value_addresses = {
	SHAPE_LIST,   sizeof(struct hb_addr), "ADDRESS",
	address_read, address_show,	      .nesting_hint = " (put IPv6 addresses in quotes)"
};
const struct value_type value_ports = { SHAPE_LIST, sizeof(struct port_range), "PORT", ports_read,
					.format = ports_show };
const struct value_type value_interfaces = {
	SHAPE_LIST, IFNAMSIZ, "DEV", interface_read, .format = text_show, .may_hold_commas = true
};
const struct value_type value_quorum = { SHAPE_SINGLE, 0, "N|N%", quorum_read,
					 .format = quorum_show };
const struct value_type value_statuses = { SHAPE_LIST, sizeof(struct port_range), "STATUS",
					   statuses_read, .format = ports_show };
const struct value_type value_url_path = { SHAPE_TEXT, 1, "PATH", url_path_check,
					   .format = text_show };
const struct value_type value_host = { SHAPE_TEXT, 1, "NAME", host_check, .format = text_show };
const struct value_type value_file = { SHAPE_TEXT, 1, "FILE", file_check, .format = text_show };
const struct value_type value_bytes = { SHAPE_TEXT, 1, "TEXT", bytes_check, .format = text_show };
const struct value_type value_question = { SHAPE_TEXT, 1, "QUERY", question_check,
					   .format = text_show };
const struct value_type value_load = { SHAPE_SINGLE, 0, "X|off", load_read, .format = load_show };
const struct value_type value_endpoint = { SHAPE_TEXT, 1, "ADDRESS:PORT", endpoint_check,
					   .format = text_show };
