/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Fragments and the slow path. XDP can neither keep a packet nor make two of one, so it hands such
 * packets to the daemon. That runs them through the program again, and sends what comes out.
 */
#pragma once

#include <linux/types.h>

#define HB_DATAGRAMS_MAX 16384

/* `hb_datagrams`: what the first fragment said, for the others, which have no ports. */
struct hb_datagram {
	__u32 ports;
	__u32 protocol;
	__u32 window; /* when it came */
	__u32 seen; /* bytes so far */
	__u32 total; /* 0 until the last fragment has come */
};

/* How often all CPUs together have done something in the present period. */
struct hb_rate {
	__u32 period;
	__u32 count;
};

/* `hb_slow_rate` limits the packets that are handed over in a window of 1/16 s. */
#define HB_SLOW_PER_WINDOW 1024
#define HB_SLOW_RING_SIZE (2 << 20)
#define HB_SLOW_FRAME_SMALL 1536
#define HB_SLOW_FRAME_MAX 16384
/* For a datagram that connection tracking has joined, and that is to be cut again. */
#define HB_SLOW_FRAME_JOINED (65536 + 64)

/* `hb_slow`: a ring of these, each followed by its frame. One to be cut has no VLAN tags. */
struct hb_slow_packet {
	__u64 key; /* of the datagram whose first fragment it awaits */
	__u32 size; /* of the frame */
	__u32 ports;
	__u16 mtu; /* if not 0, it is to be cut to this size, and has `ports` and `protocol` */
	/* The bytes of IP headers that every piece needs. In IPv6, 40 adds a fragment header. */
	__u16 repeated;
	__u32 protocol;
	__u32 tick;
	__u32 unused;
};

/*
 * The XDP metadata of a frame that the daemon runs through the program. Such a frame is always a
 * fragment, so the fast path never sends it and need not look for this.
 */
struct hb_replay {
	__u64 magic;
	__u32 ports;
	__u32 protocol; /* not 0 for a piece of a packet whose flow is known */
	__u32 egress; /* set by the program, like `tags`: the way to send the result */
	__u32 tags;
};
