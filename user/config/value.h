/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The kinds of value that a setting can have: how each is read from text, and shown in JSON. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"

struct setting;

/* `any` is the range that starts at 0, which nobody can write. */
struct port_range {
	uint16_t first;
	uint16_t last;
};

static inline bool ranges_contain(const struct port_range *ranges, size_t count, long number)
{
	for (size_t i = 0; i < count; i++)
		if (number >= ranges[i].first && number <= ranges[i].last)
			return true;
	return false;
}

/* Marks a quorum as a percentage rather than a count. */
#define QUORUM_PERCENT 0x80000000U

enum value_shape {
	SHAPE_SINGLE, /* a uint32_t */
	SHAPE_SET, /* a uint32_t with a bit for each choice */
	SHAPE_LIST, /* an ARRAY of items */
	SHAPE_TEXT, /* an ARRAY of char, with its NUL; empty if there is no text */
};

struct value_type {
	enum value_shape shape;
	size_t item_size;
	const char *placeholder;
	int (*parse)(const struct setting *setting, const char *text, void *item,
		     struct error *err);
	json_t *(*format)(const struct setting *setting, const void *item);
};

extern const struct value_type value_number;
extern const struct value_type value_prime;
extern const struct value_type value_duration;
extern const struct value_type value_choice;
extern const struct value_type value_choices;
extern const struct value_type value_text;
extern const struct value_type value_addresses;
extern const struct value_type value_ports;
extern const struct value_type value_interfaces;
extern const struct value_type value_quorum;
extern const struct value_type value_statuses;
extern const struct value_type value_url_path;
extern const struct value_type value_host;
extern const struct value_type value_file;
extern const struct value_type value_bytes;
extern const struct value_type value_question;
extern const struct value_type value_load;
extern const struct value_type value_endpoint;
