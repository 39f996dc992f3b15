/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The kinds of value that only policies have: lists of prefixes, rates and QUIC server ids. */
#pragma once

#include "config/setting.h"
#include "util/prefix.h"

#define RATE_LIMIT_MAX 1000000
#define SERVER_ID_MAX 15

/* So many new flows in each period. Both are 0 for no limit. */
struct rate {
	uint32_t count;
	uint32_t period_ms;
};

/* The bytes past its length, which is 0 for none, are zero. */
struct server_id {
	uint8_t length;
	uint8_t bytes[SERVER_ID_MAX];
};

extern const struct value_type value_prefixes;
extern const struct value_type value_prefix_length;
extern const struct value_type value_rate;
extern const struct value_type value_persistence;
extern const struct value_type value_server_id;

struct short_text rate_text(const struct rate *rate);
/* Pairs of hexadecimal digits, as people copy them. Gives how many bytes, or -1. */
int hex_parse(const char *text, uint8_t *bytes, size_t room, struct error *err);
int server_id_parse(const char *text, struct server_id *id, struct error *err);
struct short_text server_id_text(const struct server_id *id);
/* Whether one begins with the other, so that a connection id could name both. */
bool server_ids_clash(const struct server_id *a, const struct server_id *b);
/* Ids that clash are then neighbours. For structures that begin with an id. */
int server_id_order(const void *left, const void *right);
