/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Policies decide which clients are admitted, and choose a backend where the table should not. A
 * service's flags (HB_LISTED_*) say which it has, and these parts of the global variable say how.
 */
#pragma once

#include "layout.h"

/* Their times are cut from the flow table's clock, in ticks with 32 bits of fraction. */
#define HB_FINE_SECOND_SHIFT 30

struct hb_policy {
	__u64 rate_interval; /* from one new flow to the next, in the time of rate.h */
	__u32 rate_burst;
	__u32 rate_salt; /* the same on all balancers */
	__u32 id_lengths; /* a bit for each length of the QUIC ids that have been learnt */
	__u16 server_id_lengths; /* likewise for its backends' own */
	__u16 candidates; /* backends that take new flows */
	__u8 prefix[2]; /* the bits that make a persistent client, in IPv4 and in IPv6 */
	__u8 has_peers; /* the service map has keys from hb_peer_key() for it */
	__u8 unused[5];
};

/* What the policies read of one backend. Arrays are by enum hb_policy_table. */
struct hb_terms {
	__u32 silence[2]; /* seconds for which it keeps a silent client or QUIC id; 0 for none */
	__u32 clients_until; /* the second of CLOCK_MONOTONIC in which its drain ends, or 0 */
	__u32 cost; /* of one connection: HB_COST_SCALE over its weight; 0 if it takes none */
	__u16 next; /* the service's candidates are a ring, which all other backends lead into */
	__u8 refresh_shift[2]; /* peers hear of a later time after two to this power of seconds */
	__u8 is_counted; /* in `hb_loads` */
	__u8 has_server_id;
	/* The program writes these: the length of its QUIC ids, and by how many handshakes it
	 * leads. */
	__u8 id_length;
	__u8 id_length_lead;
};

#define HB_COST_SCALE (1U << 28)

/* Under sync: where peers may have news in the first three tables, by set. */
#define HB_POLICY_MARKS 65536

struct hb_policy_marks {
	__u8 changed[HB_TABLE_LOADS][HB_POLICY_MARKS];
};

/*
 * All ones or 0, for numbers below 2^63. It has no branch: in a loop none could be predicted, and
 * the verifier of Linux 6.1 would follow every combination.
 */
HB_INLINE __u64 hb_is_less(__u64 a, __u64 b)
{
	__u64 mask = (__s64)(a - b) >> 63;

	asm("" : "+r"(mask));
	return mask;
}

HB_INLINE __u64 hb_least(__u64 a, __u64 b)
{
	return b + ((a - b) & hb_is_less(a, b));
}
