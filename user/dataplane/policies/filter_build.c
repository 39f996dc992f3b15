// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/policies/filter_build.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/clock.h"

#define NESTING_MAX (128 + 2)

typedef unsigned __int128 wide_address;

struct range {
	wide_address last;
	uint32_t value;
};

/* Flattens one family's prefixes, which come in prefix_order(). */
struct flattening {
	ARRAY(struct range) ranges;
	struct range open[NESTING_MAX]; /* the whole family, and the prefixes around the last one */
	size_t depth;
};

static void flattening_begin(struct flattening families[2], uint32_t value)
{
	families[0] = (struct flattening){ .open = { { UINT32_MAX, value } }, 1 };
	families[1] = (struct flattening){ .open = { { ~(wide_address)0, value } }, 1 };
}

static void flattening_emit(struct flattening *flat, struct range range)
{
	struct range *last =
		flat->ranges.count ? &flat->ranges.items[flat->ranges.count - 1] : NULL;

	if (last && last->last >= range.last)
		return;
	*(last && last->value == range.value ? last : array_push(&flat->ranges)) = range;
}

/* With `outlasts`, a prefix around it that has a higher value wins. */
static void flattening_add(struct flattening families[2], const struct prefix *prefix,
			   uint32_t value, bool outlasts)
{
	const size_t words = addr_size(&prefix->address) / sizeof(uint32_t);
	const size_t free_bits = 32 * words - prefix->length;
	struct flattening *flat = &families[prefix->address.family == HB_IPV6];
	wide_address first = 0;
	wide_address last;

	for (size_t i = 0; i < words; i++)
		first = first << 32 | be32toh(prefix->address.word[i]);
	last = first | (free_bits ? ~(wide_address)0 >> (128 - free_bits) : 0);
	while (flat->open[flat->depth - 1].last < first)
		flattening_emit(flat, flat->open[--flat->depth]);
	if (first)
		flattening_emit(flat,
				(struct range){ first - 1, flat->open[flat->depth - 1].value });
	if (outlasts)
		value = MAX(value, flat->open[flat->depth - 1].value);
	flat->open[flat->depth++] = (struct range){ last, value };
}

static struct hb_filter_node node_from(const struct range *ranges, size_t count, bool ipv6)
{
	struct hb_filter_node node = { 0 };

	for (size_t i = 0; i < (ipv6 ? HB_NODE_IPV6 : HB_NODE_IPV4); i++) {
		const struct range *range = &ranges[MIN(i, count - 1)];

		node.values[i] = range->value;
		if (ipv6) {
			node.ipv6[i][0] = range->last >> 64;
			node.ipv6[i][1] = range->last;
		} else {
			node.ipv4[i] = range->last;
		}
	}
	return node;
}

/* From the leaves up. Each node becomes one range of the level above, in the same array. */
static void filter_add_tree(struct filter *filter, struct range *ranges, size_t count, bool ipv6)
{
	const size_t width = ipv6 ? HB_NODE_IPV6 : HB_NODE_IPV4;

	for (; count > width; count = howmany(count, width)) {
		for (size_t first = 0; first < count; first += width) {
			const size_t taken = MIN(width, count - first);

			*array_push(filter) = node_from(ranges + first, taken, ipv6);
			ranges[first / width] =
				(struct range){ ranges[first + taken - 1].last, filter->count - 1 };
		}
	}
	filter->items[ipv6] = node_from(ranges, count, ipv6);
}

static struct filter flattening_finish(struct flattening families[2])
{
	struct filter filter = { 0 };

	while (filter.count < 2)
		(void)array_push(&filter);
	for (struct flattening *flat = families; flat < families + 2; flat++) {
		while (flat->depth)
			flattening_emit(flat, flat->open[--flat->depth]);
		filter_add_tree(&filter, flat->ranges.items, flat->ranges.count, flat > families);
		free(flat->ranges.items);
	}
	return filter;
}

struct filter filter_from_access(const struct access *access)
{
	const struct prefixes *allow = &access->allow;
	struct flattening families[2];
	size_t next = 0;

	flattening_begin(families, allow->count ? HB_FILTER_FOREVER : HB_FILTER_ADMITS);
	array_for_each(denied, &access->deny) {
		for (int order; next < allow->count &&
				(order = prefix_order(&allow->items[next], denied)) <= 0;
		     next++)
			if (order)
				flattening_add(families, &allow->items[next], HB_FILTER_ADMITS,
					       false);
		flattening_add(families, denied, HB_FILTER_FOREVER, false);
	}
	while (next < allow->count)
		flattening_add(families, &allow->items[next++], HB_FILTER_ADMITS, false);
	return flattening_finish(families);
}

struct filter filter_from_blocks(const struct blocks *blocks)
{
	struct flattening families[2];

	flattening_begin(families, HB_FILTER_ADMITS);
	array_for_each(block, &blocks->all)
		if (block_is_active(block, blocks->now))
			flattening_add(families, &block->prefix,
				       block->until == BLOCK_FOREVER
					       ? HB_FILTER_FOREVER
					       : HB_FILTER_REFUSES |
							 clock_to_kernel_second(block->until),
				       true);
	return flattening_finish(families);
}
