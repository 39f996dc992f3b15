/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The kinds of value that a setting can have: how each is read from text, and shown in JSON. */
#pragma once

#include "util/port_range.h"
#include "config/setting.h"

/* Marks a quorum as a percentage rather than a count. */
#define QUORUM_PERCENT 0x80000000U

/* In any of YAML's spellings. */
bool value_is_off(const char *text);
/* A number from 1 to `max`, in a part of a text. It may have spaces around it. */
int value_parse_part(const char *start, const char *end, uint32_t max, uint32_t *number,
		     struct error *err);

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
