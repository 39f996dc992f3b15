/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The hash modulo the number of backends: what consistent hashing improves on. */
#pragma once

#include "table/candidates.h"

struct modulo_range {
	uint32_t end;
	uint16_t label;
};

/* Each backend has as many remainders as its weight, in lowest terms. */
struct modulo {
	struct modulo_range *items;
	size_t count;
};

void modulo_init(struct modulo *modulo, const struct candidates *candidates);
uint16_t modulo_find(const struct modulo *modulo, uint64_t hash);
void modulo_fill(const struct modulo *modulo, uint16_t *slots, uint32_t size);
