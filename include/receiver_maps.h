/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The maps of the receiver, which unwraps tunnel packets on a backend. */
#pragma once

#include "address.h"

#define RX_MAGIC 0x48425258 /* "HBRX" */
/*
 * Raise it, and add a migration to user/receiver/, when a layout in this file changes. Appending a
 * counter or a sysctl, or taking a word of `spare`, changes no layout.
 */
#define RX_VERSION 3

#define RX_PORTS_MAX 8
#define RX_SYSCTLS_MAX 8
/* The number of entries in `rx_counters` and `rx_sightings`. */
#define RX_COUNTERS_MAX 32

/* What became of a tunnel packet. Packets of any other kind are not counted. Only append. */
#define RX_COUNTERS(X)                                                                     \
	X(UNWRAPPED, "unwrapped", "delivered to this host")                                \
	X(UNTRUSTED_SOURCE, "untrusted_source", "left alone: the sender is not in --from") \
	X(UNKNOWN_VIP, "unknown_vip", "left alone: the destination is not in --vip")       \
	X(MALFORMED, "malformed", "left alone: a bad header, or a fragment")               \
	X(CONGESTED, "congested", "dropped: marked CE on the way, but not ECN-capable")    \
	X(FAILED, "failed", "dropped: the kernel could not change the headers")            \
	X(PASSED_ON, "passed_on", "sent to its next hop: the connection is not here")      \
	X(UNTRUSTED_HOP, "untrusted_hop", "a hop was skipped: it is not in --from")

enum rx_counter {
#define X(id, name, meaning) RX_##id,
	RX_COUNTERS(X)
#undef X
	RX_COUNTER_COUNT
};

_Static_assert(RX_COUNTER_COUNT <= RX_COUNTERS_MAX, "rx_counters has no room");

/* What `receiver down` needs in order to put a sysctl back. */
struct rx_sysctl {
	__u32 changed;
	__s32 earlier;
};

/* The one value of the map `rx_state`. The first two members stay where they are in any version. */
struct rx_state {
	__u32 magic;
	__u32 version;
	__u64 code; /* a digest of the BPF object, by which `receiver up` sees a new build */
	__be16 gue_ports[RX_PORTS_MAX]; /* ascending, then zeros */
	__u32 ifindex;
	__u32 mtu; /* from the balancers to here, or 0 for the device's */
	__u32 made_qdisc; /* `receiver up` added the device's clsact qdisc */
	__u32 asks_conntrack;
	__u32 spare[14]; /* zeros, for later settings */
	struct rx_sysctl sysctls[RX_SYSCTLS_MAX];
	/*
	 * What a receiver of an older version had counted when this one replaced it. User space
	 * cannot add that to `rx_counters` without undoing the program's concurrent increments.
	 */
	__u64 earlier_counts[RX_COUNTERS_MAX];
};

/* `rx_sightings`, by counter: the last address counted for not being in --from or --vip. */
struct rx_sighting {
	__u64 at_ns;
	struct hb_addr address;
	__u32 unused;
};

/* The key of the trie `rx_sources`. The family is matched as the first 32 bits of the prefix. */
struct rx_source_key {
	__u32 bits;
	__u32 family;
	__be32 word[4];
};

#define RX_FAMILY_BITS 32
