// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "table/modulo.h"

#include "util/mem.h"

static uint32_t common_divisor(uint32_t a, uint32_t b)
{
	return b ? common_divisor(b, a % b) : a;
}

void modulo_init(struct modulo *modulo, const struct candidates *candidates)
{
	uint32_t divisor = 0;
	uint32_t end = 0;

	array_for_each(candidate, candidates)
		divisor = common_divisor(divisor, candidate->weight);
	for (size_t i = 0; divisor && i < candidates->count; i++) {
		end += candidates->items[i].weight / divisor;
		*array_push(modulo) = (typeof(*modulo->items)){ end, candidates->items[i].label };
	}
}

uint16_t modulo_find(const struct modulo *modulo, uint64_t hash)
{
	uint32_t total = modulo->items[modulo->count - 1].end;
	uint32_t remainder = hash % total;
	size_t at = 0;

	if (total == modulo->count)
		return modulo->items[remainder].label;
	for (size_t left = modulo->count; left > 1; left -= left / 2)
		at += modulo->items[at + left / 2 - 1].end <= remainder ? left / 2 : 0;
	return modulo->items[at].label;
}

void modulo_fill(const struct modulo *modulo, uint16_t *slots, uint32_t size)
{
	for (uint32_t slot = 0; slot < size; slot++)
		slots[slot] = modulo_find(modulo, hash_sequence(0, slot));
}
