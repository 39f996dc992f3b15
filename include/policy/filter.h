/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `hb_filters`: which addresses are refused. Like a service's table, a filter is built aside and
 * swapped in whole.
 *
 * Prefixes are flattened into ranges that cover each family, and those are a B-tree. The root is
 * node 0 for IPv4, and node 1 for IPv6. So a short list takes one lookup.
 */
#pragma once

#include "layout.h"

/* The other keys are service ids. */
#define HB_FILTER_GLOBAL 0
#define HB_FILTER_BLOCKS HB_SERVICE_IDS
#define HB_FILTERS (HB_SERVICE_IDS + 1)

/* Any value between these two is the index of a child. */
#define HB_FILTER_ADMITS 0
#define HB_FILTER_REFUSES 0x80000000 /* with the second of CLOCK_MONOTONIC in which that ends */
#define HB_FILTER_FOREVER 0xffffffff

#define HB_FILTER_LEVELS 6
#define HB_NODE_IPV4 64
#define HB_NODE_IPV6 16

/* The last address of each range, in host order. The last of them fills the node up. */
struct hb_filter_node {
	union {
		__u32 ipv4[HB_NODE_IPV4];
		__u64 ipv6[HB_NODE_IPV6][2]; /* the upper half first */
	};
	__u32 values[HB_NODE_IPV4];
};
