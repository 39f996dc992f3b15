/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `hb_flows`: the flow table. A flow's entry is in its home bucket, one cache line, or else in the
 * other bucket of the same set. A miss always reads both, so overflow needs no mark.
 *
 * An entry is one word, written by compare-and-swap, and 0 when empty:
 *
 *   63          35 34 32 31     17 16    3 2   0
 *   | fingerprint |flags|  backend  | tick |state|
 */
#pragma once

#include "layout.h"

#define HB_BUCKET_ENTRIES 8
#define HB_SET_ENTRIES (2 * HB_BUCKET_ENTRIES)
#define HB_ENTRIES_PER_FLOW 4

struct hb_flow_set {
	__u64 entries[HB_SET_ENTRIES];
};

/* `hb_seqs`: what is kept of a TCP sequence number, for each entry of the set with that index. */
struct hb_seq_set {
	__u16 seqs[HB_SET_ENTRIES];
};

#define HB_TICK_MS 4000
#define HB_TICK_MASK 0x3fff /* an entry's time wraps after 18 hours */
#define HB_TICK_SLACK 16
#define HB_CLOSED_TICKS (120000 / HB_TICK_MS)
#define HB_LONG_IDLE_TICKS (300000 / HB_TICK_MS)

enum hb_flow_state {
	HB_FLOW_CLOSED, /* TCP, after FIN or RST */
	HB_FLOW_STRAY, /* TCP, of which one packet was seen, and that was no SYN */
	HB_FLOW_YOUNG, /* seen again, but not yet in a later tick */
	HB_FLOW_ESTABLISHED,
	HB_FLOW_OPENING, /* TCP, of which only SYNs were seen */
	HB_FLOW_UDP_ONCE,
	HB_FLOW_UDP_YOUNG,
	HB_FLOW_UDP_ESTABLISHED,
};

/* Set in the young and established states, which another packet in the same tick cannot change. */
#define HB_FLOW_SETTLED 2

/* An entry of layout 2 has random flags. Each of them is harmless, whether it is set or not. */
#define HB_FLOW_DATA (1ULL << 32) /* TCP: it has carried data, or was open when it closed */
#define HB_FLOW_RETRIED HB_FLOW_DATA /* instead, while it is opening: its SYN has come again */
#define HB_FLOW_EXCEPTION (1ULL << 33) /* its last packet found that the table disagrees */
#define HB_FLOW_REUSED (1ULL << 34) /* `hb_handshakes` may have a new connection on its ports */
#define HB_FINGERPRINT_SHIFT 35

/* What a packet means for its flow. */
enum hb_packet_kind {
	HB_PACKET_TCP,
	HB_PACKET_UDP = 1,
	HB_PACKET_SYN = 2,
	HB_PACKET_FIN = 4,
	HB_PACKET_RST = 8,
	HB_PACKET_CLOSE = HB_PACKET_FIN | HB_PACKET_RST,
	HB_PACKET_DATA = 16,
	HB_PACKET_FOLLOWER = 32, /* it goes where its flow does, and leaves no trace */
	HB_PACKET_UNSURE = 64, /* it makes no entry, since a hop may take it elsewhere */
	HB_PACKET_LOGGED = 128, /* it has gone, and later ones of its flow may have been noted */
	HB_PACKET_FLOODED = 256, /* a SYN flood was recent while it waited in a log */
};

HB_INLINE __u32 hb_hash_fingerprint(__u64 hash)
{
	return (__u32)hash >> (HB_FINGERPRINT_SHIFT - 32);
}

HB_INLINE __u64 hb_flow_pack(__u32 fingerprint, __u32 backend, __u32 now, __u32 state)
{
	return (__u64)fingerprint << HB_FINGERPRINT_SHIFT | backend << 17 |
	       (now & HB_TICK_MASK) << 3 | state;
}

HB_INLINE __u32 hb_flow_fingerprint(__u64 entry)
{
	return entry >> HB_FINGERPRINT_SHIFT;
}

HB_INLINE __u32 hb_flow_backend(__u64 entry)
{
	return (__u32)entry >> 17;
}

HB_INLINE __u64 hb_flow_with_backend(__u64 entry, __u32 backend)
{
	return entry ^ hb_flow_pack(0, hb_flow_backend(entry) ^ backend, 0, 0);
}

HB_INLINE __u32 hb_flow_state(__u64 entry)
{
	return entry & 7;
}

HB_INLINE bool hb_flow_is_udp(__u64 entry)
{
	return hb_flow_state(entry) >= HB_FLOW_UDP_ONCE;
}

/* In ticks. It is negative when another CPU has read the clock later and got there first. */
HB_INLINE __s32 hb_flow_age(__u64 entry, __u32 now)
{
	return (__s32)((now + HB_TICK_SLACK - ((__u32)entry >> 3)) & HB_TICK_MASK) - HB_TICK_SLACK;
}

/* The order in which a set is searched: the home bucket first. */
HB_INLINE __u32 hb_flow_position(__u32 bucket, __u32 step)
{
	return (bucket * HB_BUCKET_ENTRIES + step) % HB_SET_ENTRIES;
}

HB_INLINE bool hb_flow_expired(__u64 entry, const struct hb_backend *backend, __u32 now)
{
	const __u32 brief = 1 << HB_FLOW_CLOSED | 1 << HB_FLOW_STRAY | 1 << HB_FLOW_OPENING;
	__s32 age = hb_flow_age(entry, now);

	if (age > HB_CLOSED_TICKS && brief >> hb_flow_state(entry) & 1)
		return true;
	return age > (hb_flow_is_udp(entry) ? backend->idle[1] : backend->idle[0]);
}

HB_INLINE bool hb_backend_keeps(__u32 word, __u32 service, __u32 kind)
{
	__u32 keeps = kind & HB_PACKET_UDP ? HB_BACKEND_KEEPS_UDP : HB_BACKEND_KEEPS_TCP;

	return (word & (~0U << HB_BACKEND_SERVICE_SHIFT | keeps)) ==
	       (service << HB_BACKEND_SERVICE_SHIFT | keeps);
}

/* Whether the entry counts for the packet. Otherwise the table schedules that afresh. */
HB_INLINE bool hb_flow_holds(__u64 entry, const struct hb_backend *backend, __u32 service,
			     __u32 kind, __u32 now)
{
	__u32 word = *(const volatile __u32 *)&backend->word;

	if (!hb_backend_keeps(word, service, kind) || hb_flow_expired(entry, backend, now))
		return false;
	return !(kind & HB_PACKET_SYN) ||
	       (word & HB_BACKEND_KEEPS_SYN && hb_flow_age(entry, now) <= HB_LONG_IDLE_TICKS);
}

#define HB_HANDSHAKES_MAX 16384

/* `hb_handshakes`, by the flow's hash: a new connection on the ports of one that seems open. */
struct hb_handshake {
	__u32 seq; /* of its SYN */
	__u32 backend;
	__u32 tick;
};
