/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `hb_flows`: the flow table. A flow's entry is in its home bucket, one cache line, or else in the
 * other bucket of the same set. A miss always reads both, so overflow needs no mark.
 *
 * An entry is one word, written by compare-and-swap, and 0 when empty:
 *
 *   63            32 31     17 16      3 2   0
 *   |  fingerprint  |  backend  |  tick  |state|
 */
#pragma once

#include "layout.h"

#define HB_BUCKET_ENTRIES 8
#define HB_SET_ENTRIES (2 * HB_BUCKET_ENTRIES)
#define HB_ENTRIES_PER_FLOW 4

struct hb_flow_set {
	__u64 entries[HB_SET_ENTRIES];
};

#define HB_TICK_MS 4000
#define HB_TICK_MASK 0x3fff /* an entry's time wraps after 18 hours */
#define HB_TICK_SLACK 16
#define HB_CLOSED_TICKS (120000 / HB_TICK_MS)
#define HB_LONG_IDLE_TICKS (300000 / HB_TICK_MS)

enum hb_flow_state {
	HB_FLOW_CLOSED, /* TCP, after FIN or RST */
	HB_FLOW_ONCE,
	HB_FLOW_YOUNG, /* seen again, but not yet in a later tick */
	HB_FLOW_ESTABLISHED,
	HB_FLOW_OPENING, /* TCP, of which only SYNs were seen */
	HB_FLOW_UDP_ONCE,
	HB_FLOW_UDP_YOUNG,
	HB_FLOW_UDP_ESTABLISHED,
};

/* Set in the young and established states, which another packet in the same tick cannot change. */
#define HB_FLOW_SETTLED 2

/* What a packet means for its flow. */
enum hb_packet_kind {
	HB_PACKET_TCP,
	HB_PACKET_UDP = 1,
	HB_PACKET_SYN = 2,
	HB_PACKET_CLOSE = 4,
	HB_PACKET_FOLLOWER = 8, /* it goes where its flow does, and leaves no trace */
	HB_PACKET_UNSURE =
		16, /* it makes no entry, since a hop may take it from the table's choice */
};

HB_INLINE __u64 hb_flow_pack(__u32 fingerprint, __u32 backend, __u32 now, __u32 state)
{
	return (__u64)fingerprint << 32 | backend << 17 | (now & HB_TICK_MASK) << 3 | state;
}

HB_INLINE __u32 hb_flow_fingerprint(__u64 entry)
{
	return entry >> 32;
}

HB_INLINE __u32 hb_flow_backend(__u64 entry)
{
	return (__u32)entry >> 17;
}

HB_INLINE __u32 hb_flow_state(__u64 entry)
{
	return entry & 7;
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
	__u32 state = hb_flow_state(entry);
	__s32 age = hb_flow_age(entry, now);

	if ((state == HB_FLOW_CLOSED || state == HB_FLOW_OPENING) && age > HB_CLOSED_TICKS)
		return true;
	return age > (state >= HB_FLOW_UDP_ONCE ? backend->idle[1] : backend->idle[0]);
}

HB_INLINE bool hb_backend_keeps(__u32 word, __u32 service, __u32 kind)
{
	__u32 keeps = kind & HB_PACKET_UDP ? HB_BACKEND_KEEPS_UDP : HB_BACKEND_KEEPS_TCP;

	return (word & (~0U << HB_BACKEND_SERVICE_SHIFT | keeps)) ==
	       (service << HB_BACKEND_SERVICE_SHIFT | keeps);
}

/* Whether a packet goes where its entry says. Otherwise the table schedules it afresh. */
HB_INLINE bool hb_flow_holds(__u64 entry, const struct hb_backend *backend, __u32 service,
			     __u32 kind, __u32 now)
{
	__u32 word = *(const volatile __u32 *)&backend->word;

	if (!hb_backend_keeps(word, service, kind) || hb_flow_expired(entry, backend, now))
		return false;
	if (!(kind & HB_PACKET_SYN))
		return true;
	return word & HB_BACKEND_KEEPS_SYN && hb_flow_state(entry) != HB_FLOW_CLOSED &&
	       hb_flow_age(entry, now) <= HB_LONG_IDLE_TICKS;
}
