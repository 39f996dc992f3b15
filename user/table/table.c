// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "table/table.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "table/maglev.h"
#include "util/addr.h"

_Static_assert(sizeof(((struct table_key *)0)->backends) == crypto_shorthash_KEYBYTES, "SipHash");

/* A backend with a weight, and its place in the caller's list. */
struct candidate {
	struct table_backend backend;
	uint16_t index;
};

struct candidates {
	struct candidate *items;
	size_t count;
};

void table_key_derive(const char *text, struct table_key *key)
{
	uint8_t seed[randombytes_SEEDBYTES];

	crypto_generichash(seed, sizeof(seed), (const uint8_t *)text, strlen(text), NULL, 0);
	randombytes_buf_deterministic(key, sizeof(*key), seed);
}

static struct candidates candidates_sorted(const struct table_spec *spec)
{
	struct candidates sorted = { 0 };

	for (size_t i = 0; i < spec->count; i++)
		if (spec->backends[i].weight)
			*array_push(&sorted) = (struct candidate){ spec->backends[i], i };
	array_sort(&sorted, addr_order);
	return sorted;
}

static uint64_t keyed_hash(const struct table_key *key, const void *data, size_t size)
{
	uint64_t hash;

	crypto_shorthash((uint8_t *)&hash, data, size, key->backends);
	return hash;
}

static uint64_t address_hash(const struct table_key *key, const struct hb_addr *address)
{
	return keyed_hash(key, address->word, addr_size(address));
}

static void build_maglev(const struct table_spec *spec, const struct candidates *sorted,
			 uint16_t *slots)
{
	struct maglev_backend *backends = mem_alloc(sorted->count, sizeof(*backends));

	for (size_t i = 0; i < sorted->count; i++) {
		uint64_t hash = address_hash(&spec->key, &sorted->items[i].backend.address);

		backends[i] = (struct maglev_backend){
			.offset = hb_hash_reduce(hash, spec->size),
			.skip = 1 + hb_hash_reduce(hash << 32, spec->size - 1),
			.weight = sorted->items[i].backend.weight,
			.label = sorted->items[i].index,
		};
	}
	maglev_fill(backends, sorted->count, slots, spec->size);
	free(backends);
}

void table_build(const struct table_spec *spec, uint16_t *slots)
{
	struct candidates sorted = candidates_sorted(spec);

	if (sorted.count)
		build_maglev(spec, &sorted, slots);
	else
		memset(slots, 0xff, spec->size * sizeof(*slots));
	free(sorted.items);
}

uint64_t table_fingerprint(const struct table_spec *spec, const uint16_t *slots)
{
	uint64_t *names = mem_alloc(spec->count, sizeof(*names));
	uint64_t sum = spec->size;

	for (size_t i = 0; i < spec->count; i++)
		names[i] = address_hash(&spec->key, &spec->backends[i].address);
	/* A polynomial in keyed hashes: it costs a tenth of hashing every slot's address. */
	for (uint32_t slot = 0; slot < spec->size; slot++)
		sum = (sum << 23 | sum >> 41) * 0x9e3779b97f4a7c15ULL +
		      (slots[slot] == TABLE_NO_BACKEND ? 0 : names[slots[slot]]);
	free(names);
	return keyed_hash(&spec->key, &sum, sizeof(sum));
}
