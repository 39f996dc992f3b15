/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The keyed hash of a flow. Under the fleet's key it picks a slot of a table; under a secret
 * it picks a bucket of the flow table. Changing it moves live connections.
 */
#pragma once

#include <stdbool.h>
#include <linux/types.h>

#define HB_INLINE static inline __attribute__((always_inline))

/* Numbers the flow hash together with the ways that tables are built. */
#define HB_HASH_VERSION 1

/* Map values have the host's byte order, and the hash reads wire bytes as little-endian words. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "only little-endian hosts are supported");

struct hb_key {
	__u64 word[10];
};

/* The addresses are pointers so that the data plane can hash them where they lie in the packet. */
struct hb_tuple {
	const __be32 *source;
	const __be32 *destination;
	__u32 ports; /* the four bytes of the TCP or UDP header */
	__u32 protocol;
	bool ipv6;
};

/*
 * A sum of these is Thorup's pair-multiply hash: whatever two inputs an attacker picks without
 * knowing the key, they collide with a probability of at most 2^-32.
 */
HB_INLINE __u64 hb_hash_pair(const volatile __u64 *key, __u32 first, __u32 second)
{
	return (key[0] + first) * (key[1] + second);
}

/* The sum is nearly linear in its input; this bijection lets every bit reach every other. */
HB_INLINE __u64 hb_hash_finish(__u64 sum)
{
	sum ^= sum >> 32;
	sum *= 0x9e3779b97f4a7c15ULL;
	sum ^= sum >> 29;
	sum *= 0xbf58476d1ce4e5b9ULL;
	return sum ^ sum >> 32;
}

HB_INLINE __u64 hb_hash_ipv6(const volatile __u64 *key, const __be32 *address)
{
	return hb_hash_pair(key, address[0], address[1]) +
	       hb_hash_pair(key + 2, address[2], address[3]);
}

HB_INLINE __u64 hb_hash_tuple(const volatile struct hb_key *key, const struct hb_tuple *tuple)
{
	__u64 sum = hb_hash_pair(key->word, tuple->ports, tuple->protocol);

	if (tuple->ipv6)
		sum += hb_hash_ipv6(key->word + 2, tuple->source) +
		       hb_hash_ipv6(key->word + 6, tuple->destination);
	else
		sum += hb_hash_pair(key->word + 2, tuple->source[0], tuple->destination[0]);
	return hb_hash_finish(sum);
}

HB_INLINE __u64 hb_hash_source(const struct hb_key *key, const struct hb_tuple *tuple)
{
	return hb_hash_finish(tuple->ipv6 ? hb_hash_ipv6(key->word + 2, tuple->source)
					  : hb_hash_pair(key->word + 2, tuple->source[0], 0));
}

/* Maps a hash onto 0 .. size - 1 without dividing. It leaves the low half for a fingerprint. */
HB_INLINE __u32 hb_hash_reduce(__u64 hash, __u32 size)
{
	return (hash >> 32) * size >> 32;
}
