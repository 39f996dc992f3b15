/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finds and binds persistent clients and QUIC ids. include/policy/affinity.h has the layout. */
#pragma once

#include "balancer/counters.h"
#include "balancer/policies/maps.h"

#define AFFINITY_TRIES 3

static __always_inline bool affinities_are_on(void)
{
	return policy_is_on(HB_TABLE_CLIENTS) || policy_is_on(HB_TABLE_QUIC_IDS);
}

static __always_inline __u32 affinity_now(void)
{
	return clock_fine() >> HB_FINE_SECOND_SHIFT;
}

__noinline __u64 affinity_hash(const struct hb_affinity_key *key)
{
	return key && affinities_are_on() ? hb_affinity_hash(&config.secret, key) : 0;
}

static __always_inline __u32 affinity_set_index(const struct hb_affinity_key *key, __u64 hash)
{
	return hb_hash_reduce(hash, key->family ? config.policy_sizes[HB_TABLE_CLIENTS]
						: config.policy_sizes[HB_TABLE_QUIC_IDS]);
}

static __always_inline struct hb_affinity_set *affinity_set(const struct hb_affinity_key *key,
							    __u64 hash)
{
	if (!affinities_are_on())
		return NULL;
	return array_at(key->family ? (void *)&hb_clients : &hb_quic_ids,
			affinity_set_index(key, hash));
}

static __always_inline void affinity_mark_change(const struct hb_affinity_key *key, __u64 hash)
{
	if (key->family)
		policy_mark_change(HB_TABLE_CLIENTS, affinity_set_index(key, hash));
	else
		policy_mark_change(HB_TABLE_QUIC_IDS, affinity_set_index(key, hash));
}

/* Volatile, or the compiler makes an index of the test, which the verifier cannot bound. */
#define terms_choose(array, is_client) \
	((is_client) ? READ_ONCE((array)[HB_TABLE_CLIENTS]) : READ_ONCE((array)[HB_TABLE_QUIC_IDS]))

/* Whether that backend keeps such entries now. */
static __always_inline bool affinity_is_welcome(const struct hb_affinity_key *key, __u32 backend)
{
	const struct hb_terms *terms = terms_get(backend);
	const __u32 until = READ_ONCE(terms->clients_until);

	return hb_backend_keeps(READ_ONCE(backend_get(backend)->word), key->service,
				HB_PACKET_UDP) &&
	       !(key->family && until && second_has_come(until));
}

__noinline int affinity_holds(const struct hb_affinity_key *key, __u64 word)
{
	const __u32 backend = hb_affinity_backend(word);

	return key &&
	       !hb_affinity_expired(word, terms_choose(terms_get(backend)->silence, key->family),
				    affinity_now()) &&
	       affinity_is_welcome(key, backend);
}

/* The key's position, or -1. One that is being written is known only by its fingerprint. */
static __always_inline int affinity_search(const struct hb_affinity_set *set,
					   const struct hb_affinity_key *key, __u64 hash)
{
#pragma unroll
	for (int i = 0; i < HB_AFFINITY_WAYS; i++) {
		const __u64 word = READ_ONCE(set->words[i]);
		const volatile __u64 *held = (const __u64 *)&set->keys[i];
		const __u64 *wanted = (const __u64 *)key;

		if (hb_affinity_has_hash(word, hash) &&
		    (word & HB_AFFINITY_BUSY ||
		     !((held[0] ^ wanted[0]) | (held[1] ^ wanted[1]) | (held[2] ^ wanted[2]))))
			return i;
	}
	return -1;
}

__noinline int affinity_find(const struct hb_affinity_set *set, const struct hb_affinity_key *key,
			     __u64 hash)
{
	return set && key && affinities_are_on() ? affinity_search(set, key, hash) : -1;
}

/* The entry after one more packet. */
static __always_inline __u64 affinity_advance(const struct hb_affinity_key *key, __u64 word,
					      __u32 kind)
{
	const __u32 backend = hb_affinity_backend(word);
	const __u32 state = kind & HB_PACKET_SYN ? word & HB_AFFINITY_STATE : HB_AFFINITY_CONFIRMED;
	const __u32 now = affinity_now();
	__u32 flags = state | (word & HB_AFFINITY_UNSENT);

	if (sync_is_on() && state != HB_AFFINITY_OPENING &&
	    (state != (word & HB_AFFINITY_STATE) ||
	     ((now ^ word >> 24) & HB_AFFINITY_SECONDS) >>
		     terms_choose(terms_get(backend)->refresh_shift, key->family)))
		flags |= HB_AFFINITY_UNSENT;
	return hb_affinity_pack(word >> 48, now, backend, flags);
}

/* The key's backend, or 0. It notes a packet of that kind (enum hb_packet_kind). */
__noinline int affinity_follow(const struct hb_affinity_key *key, __u32 kind)
{
	struct hb_affinity_set *set;
	__s64 position;
	__u64 hash;
	__u64 next;
	__u64 word;
	__u64 *at;

	if (!key || !affinities_are_on())
		return 0;
	hash = affinity_hash(key);
	set = affinity_set(key, hash);
	if (!set || (position = affinity_find(set, key, hash)) < 0)
		return 0;
	opaque(position);
	at = &set->words[(__u64)position % HB_AFFINITY_WAYS];
	word = READ_ONCE(*at);
	if (!hb_affinity_has_hash(word, hash) || !affinity_holds(key, word))
		return 0;
	if (kind & HB_PACKET_FOLLOWER || word & HB_AFFINITY_BUSY)
		return hb_affinity_backend(word);
	next = affinity_advance(key, word, kind);
	if (next != word && __sync_bool_compare_and_swap(at, word, next) &&
	    next & ~word & HB_AFFINITY_UNSENT)
		affinity_mark_change(key, hash);
	return hb_affinity_backend(word);
}

/* `table` is 0 or 1. */
static __always_inline __u32 affinity_rank(__u64 word, __u64 table, __u32 now)
{
	opaque(table);
	return hb_affinity_rank(word, terms_get(hb_affinity_backend(word))->silence[table % 2],
				now);
}

/* The least hb_affinity_order() in the set. */
__noinline __u64 affinity_find_victim(const struct hb_affinity_set *set, __u32 table, __u32 now)
{
	__u64 best = ~0ULL >> 1;

	if (!set || !affinities_are_on())
		return best;
#pragma nounroll
	for (__u32 i = 0; i < HB_AFFINITY_WAYS; i++)
		best = hb_least(
			best,
			hb_affinity_order(affinity_rank(READ_ONCE(set->words[i]), table, now), i));
	return best;
}

/* Returns whether the word at that position was still `before`. */
__noinline int affinity_write(struct hb_affinity_set *set, const struct hb_affinity_key *key,
			      __u64 position, __u64 before, __u64 entry)
{
	opaque(position);
	position %= HB_AFFINITY_WAYS;
	if (!set || !key || !affinities_are_on() ||
	    !__sync_bool_compare_and_swap(&set->words[position], before, entry | HB_AFFINITY_BUSY))
		return false;
	header_copy(&set->keys[position], key, sizeof(*key));
	__sync_lock_test_and_set(&set->words[position], entry);
	return true;
}

#define AFFINITY_RACED (-1)

/* Gives the backend that the key has now; 0 if there is no room; or AFFINITY_RACED. */
__noinline int affinity_put(struct hb_affinity_set *set, const struct hb_affinity_key *key,
			    __u64 entry)
{
	__u64 position;
	__u64 word;
	int found;

	if (!set || !key || !affinities_are_on())
		return 0;
	position = affinity_find_victim(set, hb_affinity_table(key), affinity_now());
	opaque(position);
	word = READ_ONCE(set->words[position % HB_AFFINITY_WAYS]);
	/* In this order, since another CPU may just have taken that place for this very key. */
	found = affinity_find(set, key, entry >> 48);
	if (found >= 0) {
		position = found;
		opaque(position);
		word = READ_ONCE(set->words[position % HB_AFFINITY_WAYS]);
		if (!hb_affinity_has_hash(word, entry >> 48))
			return AFFINITY_RACED;
		if (word & HB_AFFINITY_BUSY || affinity_holds(key, word))
			return hb_affinity_backend(word);
	} else if (!hb_affinity_gives_way(position >> 8, entry & HB_AFFINITY_STATE)) {
		return 0;
	} else if (affinity_rank(word, hb_affinity_table(key), affinity_now()) != position >> 8) {
		return AFFINITY_RACED;
	}
	return affinity_write(set, key, position, word, entry) ? (int)hb_affinity_backend(entry)
							       : AFFINITY_RACED;
}

/* Binds a key that has no backend. Gives `backend`, unless another CPU has just bound it. */
__noinline int affinity_bind(const struct hb_affinity_key *key, __u32 backend, __u32 state)
{
	int bound = AFFINITY_RACED;
	struct hb_affinity_set *set;
	__u64 entry;

	if (!key || !affinities_are_on() || !affinity_is_welcome(key, backend))
		return backend;
	entry = affinity_hash(key);
	set = affinity_set(key, entry);
	entry = hb_affinity_pack(entry, affinity_now(), backend,
				 state | (sync_is_on() && state ? HB_AFFINITY_UNSENT : 0));
#pragma nounroll
	for (int try = 0; try < AFFINITY_TRIES && bound == AFFINITY_RACED; try++)
		bound = affinity_put(set, key, entry);
	if (bound > 0 && entry & HB_AFFINITY_UNSENT)
		affinity_mark_change(key, affinity_hash(key));
	if (!bound && entry & HB_AFFINITY_STATE)
		count_event(key->family ? HB_EVENT_CLIENTS_REFUSED : HB_EVENT_QUIC_IDS_REFUSED);
	return bound > 0 ? bound : (int)backend;
}
