// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/policy_values.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "config/value.h"

static const struct {
	const char *names[4];
	uint32_t ms;
} periods[] = {
	{ { "s", "sec", "second", "1s" }, 1000 },
	{ { "m", "min", "minute", "1m" }, 60 * 1000 },
	{ { "h", "hr", "hour", "1h" }, 3600 * 1000 },
};

static int prefix_read(UNUSED const struct setting *setting, const char *text, void *item,
		       struct error *err)
{
	return prefix_parse(text, item, err);
}

static json_t *prefix_show(UNUSED const struct setting *setting, const void *item)
{
	return json_string(prefix_text(item).text);
}

static int prefix_length_read(const struct setting *setting, const char *text, void *item,
			      struct error *err)
{
	return value_number.parse(setting, text + (*text == '/'), item, err);
}

static json_t *prefix_length_show(const struct setting *setting, const void *item)
{
	return value_number.format(setting, item);
}

static uint32_t period_parse(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(periods); i++)
		for (size_t name = 0; name < ARRAY_SIZE(periods[i].names); name++)
			if (!strcasecmp(text + strspn(text, " "), periods[i].names[name]))
				return periods[i].ms;
	return 0;
}

static int rate_read(UNUSED const struct setting *setting, const char *text, void *item,
		     struct error *err)
{
	const char *slash = strchr(text, '/');
	struct rate *rate = item;

	*rate = (struct rate){ .period_ms = slash ? period_parse(slash + 1) : 0 };
	if (value_is_off(text))
		return 0;
	if (!rate->period_ms)
		return error_set(err, "\"%.64s\" is not a rate like 100/s, 20/m or 500/h, or off",
				 text);
	return value_parse_part(text, slash, RATE_LIMIT_MAX, &rate->count, err);
}

struct short_text rate_text(const struct rate *rate)
{
	struct short_text out = { "off" };

	for (size_t i = 0; i < ARRAY_SIZE(periods); i++)
		if (periods[i].ms == rate->period_ms)
			snprintf(out.text, sizeof(out.text), "%u/%s", rate->count,
				 *periods[i].names);
	return out;
}

static json_t *rate_show(UNUSED const struct setting *setting, const void *item)
{
	return json_string(rate_text(item).text);
}

static int persistence_read(const struct setting *setting, const char *text, void *item,
			    struct error *err)
{
	uint32_t *ms = item;

	*ms = 0;
	if (value_is_off(text) || (!duration_parse(text, ms, err) && !*ms))
		return 0;
	return value_duration.parse(setting, text, item, err);
}

static json_t *persistence_show(const struct setting *setting, const void *item)
{
	return *(const uint32_t *)item ? value_duration.format(setting, item) : json_string("off");
}

int hex_parse(const char *text, uint8_t *bytes, size_t room, struct error *err)
{
	const char *digits = text + (strncasecmp(text, "0x", 2) ? 0 : 2);
	size_t size;

	if (sodium_hex2bin(bytes, room, digits, strlen(digits), ": ", &size, NULL) || !size)
		return error_set(err,
				 "\"%.64s\" is not 1 to %zu bytes as pairs of hexadecimal digits, "
				 "like c4605e",
				 text, room);
	return (int)size;
}

int server_id_parse(const char *text, struct server_id *id, struct error *err)
{
	int size = 0;

	*id = (struct server_id){ 0 };
	if (strcasecmp(text, "none") != 0)
		size = hex_parse(text, id->bytes, sizeof(id->bytes), err);
	id->length = MAX(size, 0);
	return MIN(size, 0);
}

static int server_id_read(UNUSED const struct setting *setting, const char *text, void *item,
			  struct error *err)
{
	return server_id_parse(text, item, err);
}

struct short_text server_id_text(const struct server_id *id)
{
	struct short_text out = { "none" };

	if (id->length)
		sodium_bin2hex(out.text, sizeof(out.text), id->bytes, id->length);
	return out;
}

static json_t *server_id_show(UNUSED const struct setting *setting, const void *item)
{
	return json_string(server_id_text(item).text);
}

bool server_ids_clash(const struct server_id *a, const struct server_id *b)
{
	return a->length && b->length && !memcmp(a->bytes, b->bytes, MIN(a->length, b->length));
}

int server_id_order(const void *left, const void *right)
{
	const struct server_id *a = left;
	const struct server_id *b = right;

	return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) ?: a->length - b->length;
}

const struct value_type value_prefixes = {
	SHAPE_LIST,
	sizeof(struct prefix),
	"PREFIX",
	prefix_read,
	prefix_show,
	.nesting_hint = " (put IPv6 addresses in quotes; in place of a count, give the prefixes)",
	.seal = prefixes_seal
};
const struct value_type value_prefix_length = { SHAPE_SINGLE, 0, "BITS", prefix_length_read,
						.format = prefix_length_show };
const struct value_type value_rate = { SHAPE_SINGLE,	    0,
				       "N/s|N/m|N/h|off",   rate_read,
				       .format = rate_show, .single_size = sizeof(struct rate) };
const struct value_type value_persistence = { SHAPE_SINGLE, 0, "TIME|off", persistence_read,
					      .format = persistence_show };
const struct value_type value_server_id = { SHAPE_SINGLE,
					    0,
					    "HEX|none",
					    server_id_read,
					    .format = server_id_show,
					    .single_size = sizeof(struct server_id) };
