/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Backends and weights in, slots out. The result depends on nothing but what is passed in. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "address.h"
#include "hash.h"

#define TABLE_NO_BACKEND UINT16_MAX

enum table_algorithm {
	TABLE_MAGLEV,
};

/* Both halves come from the configuration's `hash_key`. */
struct table_key {
	struct hb_key flows;
	uint8_t backends[16];
};

struct table_backend {
	struct hb_addr address;
	uint32_t weight;
};

struct table_spec {
	enum table_algorithm algorithm;
	uint32_t size; /* a prime */
	struct table_key key;
	const struct table_backend *backends; /* in any order */
	size_t count;
};

void table_key_derive(const char *text, struct table_key *key);
/* Fills each slot with an index into `backends`, or with TABLE_NO_BACKEND if none has a weight. */
void table_build(const struct table_spec *spec, uint16_t *slots);
/* Equal for two tables if they have the same key and the same address in every slot. */
uint64_t table_fingerprint(const struct table_spec *spec, const uint16_t *slots);
