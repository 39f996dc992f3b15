/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Backends and weights in, slots out. The result depends on nothing but what is passed in. */
#pragma once

#include "table/spec.h"

extern const char *const table_algorithm_names[];

void table_key_derive(const char *text, struct table_key *key);
/* Fills each slot with an index into `backends`, or with TABLE_NO_BACKEND if none has a weight. */
void table_build(const struct table_spec *spec, uint16_t *slots);
/* Equal for two tables if they have the same key and the same backend in every slot. */
uint64_t table_fingerprint(const struct table_spec *spec, const uint16_t *slots);

/* An algorithm's own way to look a key up, with no table and no cap. Some backend has a weight. */
struct table_native;

struct table_native *table_native_open(const struct table_spec *spec);
void table_native_close(struct table_native *native);
size_t table_native_bytes(const struct table_native *native);
uint16_t table_native_find(const struct table_native *native, uint64_t hash);
/* Under rendezvous, a slot's backends, best first. Returns how many it gave, at most `wanted`. */
size_t table_native_rank(const struct table_native *native, uint32_t slot, uint16_t *ranked,
			 size_t wanted);
