/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a table is built from. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "address.h"
#include "hash.h"

#define TABLE_NO_BACKEND UINT16_MAX
/* A weight here is ten times the configuration's, so that slow start can give a part of one. */
#define TABLE_WEIGHT_SCALE 10
#define TABLE_DEFAULT_WEIGHT (100 * TABLE_WEIGHT_SCALE)
#define TABLE_LOAD_SCALE 1000

enum table_algorithm {
	TABLE_MAGLEV,
	TABLE_RENDEZVOUS,
	TABLE_RING,
	TABLE_MODULO, /* not consistent: only a baseline to compare with */
};

struct table_method {
	uint32_t algorithm; /* enum table_algorithm */
	uint32_t ring_points; /* for a backend of default weight */
	uint32_t max_load; /* times TABLE_LOAD_SCALE, and at least that; or 0 for no cap */
};

/* Both halves come from the configuration's `hash_key`. */
struct table_key {
	struct hb_key flows;
	uint8_t backends[16];
};

struct table_backend {
	struct hb_backend_key key;
	uint32_t weight;
};

struct table_spec {
	struct table_method method;
	uint32_t size; /* a prime */
	struct table_key key;
	const struct table_backend *backends; /* in any order */
	size_t count;
	bool portable; /* use no vector instructions; the table is the same */
};
