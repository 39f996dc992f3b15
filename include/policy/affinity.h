/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `hb_clients` and `hb_quic_ids`: which backend a persistent client, or a QUIC connection id, is
 * bound to. An entry is a key and a word. The word is written by compare-and-swap, and 0 when
 * empty:
 *
 *   63         48 47    24 23      9 8    2 1   0
 *   | fingerprint | second | backend | flags |state|
 */
#pragma once

#include "flow.h"
#include "policy/policy.h"

#define HB_AFFINITY_WAYS 16
#define HB_AFFINITY_ROOM 2 /* entries for each that a table is rated for */
#define HB_QUIC_ID_MAX 20
#define HB_SERVER_ID_MAX 15
/* Clients would share shorter ones by chance. */
#define HB_LEARNT_ID_MIN 4

/* Also the key of `hb_server_ids`, which leads from a QUIC-LB server id to its backend. */
struct hb_affinity_key {
	__be32 word[HB_QUIC_ID_MAX / 4]; /* zero beyond its length */
	__u8 length; /* in bits of a prefix, or in bytes of an id */
	__u8 family; /* 0 for an id */
	__u16 service;
} __attribute__((aligned(8)));

struct hb_affinity_set {
	__u64 words[HB_AFFINITY_WAYS];
	struct hb_affinity_key keys[HB_AFFINITY_WAYS];
};

enum hb_affinity_state {
	HB_AFFINITY_OPENING, /* only SYNs have been seen. Peers do not hear of it. */
	HB_AFFINITY_ONCE,
	HB_AFFINITY_CONFIRMED, /* it never gives way */
	HB_AFFINITY_STATE = 3,
};

enum hb_affinity_flag {
	HB_AFFINITY_UNSENT = 4,
	HB_AFFINITY_FOREIGN = 8, /* a peer has seen its last packet */
	HB_AFFINITY_BUSY = 16, /* its key is being written */
};

#define HB_AFFINITY_SECONDS 0xffffff

/* QUIC-LB keeps the upper three bits for a configuration's number, and 7 stands for none. */
HB_INLINE bool hb_quic_id_is_routable(__u8 first)
{
	return first >> 5 != 7;
}

/*
 * Whether a learnt id may move an open flow. `lengths` has a bit for each that its service has. A
 * short id, or the start of a longer one, may be another's by chance or by design.
 */
HB_INLINE bool hb_quic_id_is_sure(__u32 length, __u32 lengths)
{
	return length >= 8 && lengths >> length == 1;
}

HB_INLINE enum hb_policy_table hb_affinity_table(const struct hb_affinity_key *key)
{
	return key->family ? HB_TABLE_CLIENTS : HB_TABLE_QUIC_IDS;
}

HB_INLINE __u64 hb_affinity_hash(const volatile struct hb_key *secret,
				 const struct hb_affinity_key *key)
{
	return hb_hash_finish(hb_hash_ipv6(secret->word, key->word) +
			      hb_hash_pair(secret->word + 4, key->word[4],
					   key->length << 24 | key->family << 16 | key->service));
}

HB_INLINE __u64 hb_affinity_pack(__u64 hash, __u32 second, __u32 backend, __u32 flags)
{
	return (hash | 1) << 48 | (__u64)(second & HB_AFFINITY_SECONDS) << 24 | backend << 9 |
	       flags;
}

HB_INLINE bool hb_affinity_has_hash(__u64 word, __u64 hash)
{
	return word >> 48 == (__u16)(hash | 1);
}

HB_INLINE __u32 hb_affinity_backend(__u64 word)
{
	return word >> 9 & (HB_BACKEND_IDS - 1);
}

HB_INLINE __u64 hb_affinity_with_backend(__u64 word, __u32 backend)
{
	return word ^ (hb_affinity_backend(word) ^ backend) << 9;
}

HB_INLINE __u64 hb_affinity_with_time(__u64 word, __u32 second)
{
	return word ^ ((word >> 24 ^ second) & HB_AFFINITY_SECONDS) << 24;
}

/* In seconds. It is negative when another CPU has read the clock later and got there first. */
HB_INLINE __s32 hb_affinity_age(__u64 word, __u32 second)
{
	return (__s32)((second - (__u32)(word >> 24)) << 8) >> 8;
}

HB_INLINE bool hb_affinity_expired(__u64 word, __u32 silence, __u32 second)
{
	return !word || !silence || hb_affinity_age(word, second) > (__s32)silence;
}

/*
 * The lowest gives way. Among equals that is the latest, so a flood turns one entry of each set
 * over, and leaves those that were there before it. One that is kept has all ones.
 */
HB_INLINE __u32 hb_affinity_rank(__u64 word, __u32 silence, __u32 second)
{
	const __u32 state = word & HB_AFFINITY_STATE;
	const __u32 age = (hb_affinity_age(word, second) + 1) & HB_AFFINITY_SECONDS;
	const __u64 is_live =
		hb_is_less(age, silence + 2) & hb_is_less(0, silence) & hb_is_less(0, word >> 48);

	return (((state + 1) << 24 | age | hb_is_less(HB_AFFINITY_ONCE, state)) & is_live) |
	       hb_is_less(0, word & HB_AFFINITY_BUSY);
}

/* The least of these in a set names the victim. Free entries are taken from the front. */
HB_INLINE __u64 hb_affinity_order(__u32 rank, __u32 position)
{
	return (__u64)rank << 8 | (hb_is_less(0, rank) & ~position << 4 & 0xf0) | position;
}

HB_INLINE bool hb_affinity_gives_way(__u32 rank, __u32 state)
{
	return rank >> 24 <= state + 1;
}

/* The key of the client that an address belongs to. */
HB_INLINE void hb_client_key(struct hb_affinity_key *key, const struct hb_addr *address,
			     const struct hb_policy *policy, __u32 service)
{
	const __u32 bits = address->family == HB_IPV6 ? *(const volatile __u8 *)&policy->prefix[1]
						      : *(const volatile __u8 *)&policy->prefix[0];

	*key = (struct hb_affinity_key){ .length = bits, address->family, service };
	for (__u32 i = 0; i < 4; i++) {
		const __u64 kept = hb_least(bits, 32 * (i + 1)) - hb_least(bits, 32 * i);

		key->word[i] = address->word[i] & __builtin_bswap32(~0ULL << 32 >> kept);
	}
}

/* What picks the slot for a client that has no entry: the same for all its flows. */
HB_INLINE struct hb_tuple hb_client_tuple(const struct hb_affinity_key *key)
{
	return (struct hb_tuple){ key->word, key->word, .ipv6 = key->family == HB_IPV6 };
}
