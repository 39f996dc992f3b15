// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "table/table.h"

#include <assert.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "table/maglev.h"
#include "table/modulo.h"
#include "table/rendezvous.h"
#include "table/ring.h"
#include "util/backend_key.h"

_Static_assert(sizeof(((struct table_key *)0)->backends) == crypto_shorthash_KEYBYTES, "SipHash");

struct table_native {
	enum table_algorithm algorithm;
	uint32_t size;
	struct candidates candidates;
	struct rendezvous rendezvous;
	struct ring ring;
	struct modulo modulo;
	uint16_t *maglev; /* its own form is the table */
};

const char *const table_algorithm_names[] = { "maglev", "rendezvous", "ring", "modulo", NULL };

void table_key_derive(const char *text, struct table_key *key)
{
	uint8_t seed[randombytes_SEEDBYTES];

	crypto_generichash(seed, sizeof(seed), (const uint8_t *)text, strlen(text), NULL, 0);
	randombytes_buf_deterministic(key, sizeof(*key), seed);
}

static uint64_t keyed_hash(const struct table_key *key, const void *data, size_t size)
{
	uint64_t hash;

	crypto_shorthash((uint8_t *)&hash, data, size, key->backends);
	return hash;
}

/* The address's own bytes, and then any port in network order. The four lengths all differ. */
static uint64_t backend_hash(const struct table_key *key, const struct hb_backend_key *backend)
{
	uint8_t bytes[sizeof(backend->address.word) + sizeof(backend->port)];
	size_t size = addr_size(&backend->address);

	memcpy(bytes, backend->address.word, size);
	if (backend->port) {
		bytes[size++] = backend->port >> 8;
		bytes[size++] = backend->port & 0xff;
	}
	return keyed_hash(key, bytes, size);
}

static struct candidates candidates_of(const struct table_spec *spec)
{
	struct candidates sorted = { 0 };

	for (size_t i = 0; i < spec->count; i++) {
		const struct table_backend *backend = &spec->backends[i];

		if (backend->weight)
			*array_push(&sorted) =
				(struct candidate){ backend->key, backend->weight,
						    backend_hash(&spec->key, &backend->key), i };
	}
	backend_key_sort(&sorted, key);
	return sorted;
}

static void build_maglev(const struct candidates *candidates, uint16_t *slots, uint32_t size)
{
	ARRAY(struct maglev_backend) backends = { 0 };

	array_for_each(candidate, candidates)
		*array_push(&backends) = (struct maglev_backend){
			.offset = hb_hash_reduce(candidate->hash, size),
			.skip = 1 + hb_hash_reduce(candidate->hash << 32, size - 1),
			.weight = candidate->weight,
			.label = candidate->label,
		};
	maglev_fill(backends.items, backends.count, slots, size);
	free(backends.items);
}

static void native_init(struct table_native *native, const struct table_spec *spec)
{
	*native = (struct table_native){ spec->method.algorithm, spec->size,
					 .candidates = candidates_of(spec) };
	if (native->algorithm == TABLE_RENDEZVOUS)
		rendezvous_init(&native->rendezvous, &native->candidates);
	else if (native->algorithm == TABLE_RING)
		ring_init(&native->ring, &native->candidates, spec->method.ring_points);
	else if (native->algorithm == TABLE_MODULO)
		modulo_init(&native->modulo, &native->candidates);
}

static void native_free(struct table_native *native)
{
	free(native->candidates.items);
	free(native->rendezvous.items);
	free(native->ring.items);
	free(native->modulo.items);
	free(native->maglev);
}

/* How many slots each backend may own, by label. */
static uint32_t *room_under_cap(const struct table_spec *spec, const struct candidates *candidates)
{
	uint32_t *room = mem_alloc(spec->count, sizeof(*room));
	uint64_t total = 0;

	array_for_each(candidate, candidates)
		total += (uint64_t)candidate->weight * TABLE_LOAD_SCALE;
	assert(total);
	array_for_each(candidate, candidates)
		room[candidate->label] = howmany(
			(uint64_t)spec->method.max_load * spec->size * candidate->weight, total);
	return room;
}

/*
 * Bounded loads (Mirrokni, Thorup and Zadimoghaddam, 2018): in a fixed order, each slot goes to its
 * best backend that has room. The order is scattered, since a ring's neighbouring slots share one.
 */
static void native_cap(const struct table_native *native, const struct table_spec *spec,
		       uint16_t *slots)
{
	uint32_t *room = room_under_cap(spec, &native->candidates);
	uint32_t stride = hb_hash_reduce(0x9e3779b97f4a7c15ULL, spec->size);

	for (uint32_t done = 0, slot = 0; done < spec->size;
	     done++, slot = (slot + stride) % spec->size) {
		if (!room[slots[slot]] && native->algorithm == TABLE_RING)
			slots[slot] = ring_find(&native->ring, ring_slot_position(slot, spec->size),
						room);
		else if (!room[slots[slot]])
			slots[slot] = rendezvous_find(&native->rendezvous,
						      rendezvous_slot_key(slot), room);
		room[slots[slot]]--;
	}
	free(room);
}

void table_build(const struct table_spec *spec, uint16_t *slots)
{
	struct table_native native;

	native_init(&native, spec);
	if (!native.candidates.count)
		memset(slots, 0xff, spec->size * sizeof(*slots));
	else if (native.algorithm == TABLE_MAGLEV)
		build_maglev(&native.candidates, slots, spec->size);
	else if (native.algorithm == TABLE_RENDEZVOUS)
		rendezvous_fill(&native.rendezvous, slots, spec->size, spec->portable);
	else if (native.algorithm == TABLE_RING)
		ring_fill(&native.ring, slots, spec->size);
	else
		modulo_fill(&native.modulo, slots, spec->size);
	/* Maglev is within any cap as it is. */
	if (spec->method.max_load && (native.rendezvous.count || native.ring.count))
		native_cap(&native, spec, slots);
	native_free(&native);
}

uint64_t table_fingerprint(const struct table_spec *spec, const uint16_t *slots)
{
	uint64_t *names = mem_alloc(spec->count, sizeof(*names));
	uint64_t sum = spec->size;

	for (size_t i = 0; i < spec->count; i++)
		names[i] = backend_hash(&spec->key, &spec->backends[i].key);
	/* A polynomial in keyed hashes: it costs a tenth of hashing every slot's backend. */
	for (uint32_t slot = 0; slot < spec->size; slot++)
		sum = (sum << 23 | sum >> 41) * 0x9e3779b97f4a7c15ULL +
		      (slots[slot] == TABLE_NO_BACKEND ? 0 : names[slots[slot]]);
	free(names);
	return keyed_hash(&spec->key, &sum, sizeof(sum));
}

struct table_native *table_native_open(const struct table_spec *spec)
{
	struct table_native *native = mem_alloc(1, sizeof(*native));

	native_init(native, spec);
	if (native->algorithm == TABLE_MAGLEV) {
		native->maglev = mem_alloc(spec->size, sizeof(*native->maglev));
		build_maglev(&native->candidates, native->maglev, spec->size);
	}
	return native;
}

void table_native_close(struct table_native *native)
{
	native_free(native);
	free(native);
}

size_t table_native_bytes(const struct table_native *native)
{
	return native->rendezvous.count * sizeof(*native->rendezvous.items) +
	       native->ring.count * sizeof(*native->ring.items) +
	       native->modulo.count * sizeof(*native->modulo.items) +
	       (native->maglev ? native->size * sizeof(*native->maglev) : 0);
}

uint16_t table_native_find(const struct table_native *native, uint64_t hash)
{
	switch (native->algorithm) {
	case TABLE_RENDEZVOUS:
		return rendezvous_find(&native->rendezvous, hash, NULL);
	case TABLE_RING:
		return ring_find(&native->ring, hash, NULL);
	case TABLE_MODULO:
		return modulo_find(&native->modulo, hash);
	default:
		return native->maglev[hb_hash_reduce(hash, native->size)];
	}
}

size_t table_native_rank(const struct table_native *native, uint32_t slot, uint16_t *ranked,
			 size_t wanted)
{
	return rendezvous_rank(&native->rendezvous, rendezvous_slot_key(slot), ranked, wanted);
}
