/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `hb_filters`: which addresses are refused. Like a service's table, a filter is built aside and
 * swapped in whole. Its first node is the head.
 *
 * Prefixes are flattened into ranges that cover each family. A B-tree has each range's last
 * address, in host order, and is filled up with the highest address. The ranges' values follow it.
 */
#pragma once

#include "layout.h"

/* The other keys are service ids. */
#define HB_FILTER_GLOBAL 0
#define HB_FILTER_BLOCKS HB_SERVICE_IDS
#define HB_FILTERS (HB_SERVICE_IDS + 1)

/* Any other value is the second of CLOCK_MONOTONIC in which the refusal ends. */
#define HB_FILTER_ADMITS 0
#define HB_FILTER_REFUSES 0xffffffff

#define HB_FILTER_LEVELS 6
#define HB_NODE_IPV4 64
#define HB_NODE_IPV6 16

/* Places are indexes of nodes. */
struct hb_filter_tree {
	__u32 levels;
	__u32 first[HB_FILTER_LEVELS]; /* from the root down */
	__u32 values;
};

union hb_filter_node {
	struct hb_filter_tree trees[2]; /* in the head: IPv4's, and IPv6's */
	__u32 ipv4[HB_NODE_IPV4];
	__u64 ipv6[HB_NODE_IPV6][2]; /* the upper half first */
	__u32 values[HB_NODE_IPV4];
};
