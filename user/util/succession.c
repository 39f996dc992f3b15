// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/succession.h"

#include <stdlib.h>
#include <sys/param.h>

static int space_order(const struct owned_ports *a, const struct owned_ports *b)
{
	return addr_order(&a->vip, &b->vip) ?: (int)(a->protocol - b->protocol);
}

static int ports_order(const void *left, const void *right)
{
	const struct owned_ports *a = left;
	const struct owned_ports *b = right;

	return space_order(a, b) ?: (int)(a->first - b->first);
}

static void ranges_add(struct port_owners *ranges, const struct owned_ports *owned, uint32_t first,
		       uint32_t last)
{
	if (owned && first <= last)
		*array_push(ranges) = (struct owned_ports){ owned->vip, owned->protocol, first,
							    last, owned->owner };
}

/* Ranges in order that do not overlap: an owner of every port has the gaps between the others. */
static struct port_owners ranges_of(const struct port_owners *owners)
{
	struct port_owners sorted = *owners;
	struct port_owners ranges = { 0 };
	const struct owned_ports *any = NULL;
	uint32_t next = 1;

	array_unshare(&sorted);
	array_sort(&sorted, ports_order);
	for (size_t i = 0; i < sorted.count; i++) {
		const struct owned_ports *owned = &sorted.items[i];

		if (owned->first) {
			ranges_add(&ranges, any, next, owned->first - 1);
			ranges_add(&ranges, owned, MAX(next, owned->first), owned->last);
			next = MAX(next, owned->last + 1);
		} else {
			any = owned;
		}
		if (i + 1 < sorted.count && !space_order(owned, owned + 1))
			continue;
		ranges_add(&ranges, any, next, UINT16_MAX);
		any = NULL;
		next = 1;
	}
	free(sorted.items);
	return ranges;
}

static int succession_order(const void *left, const void *right)
{
	const struct succession *a = left;
	const struct succession *b = right;

	if (a->from != b->from)
		return a->from < b->from ? -1 : 1;
	return (a->to > b->to) - (a->to < b->to);
}

static void successions_sum(struct successions *successions)
{
	size_t kept = 0;

	array_sort(successions, succession_order);
	array_for_each(each, successions) {
		if (kept && !succession_order(&successions->items[kept - 1], each))
			successions->items[kept - 1].ports += each->ports;
		else
			successions->items[kept++] = *each;
	}
	successions->count = kept;
}

static bool range_precedes(const struct owned_ports *a, const struct owned_ports *b)
{
	return (space_order(a, b) ?: (int)(a->last - b->first)) < 0;
}

struct successions successions_find(const struct port_owners *before,
				    const struct port_owners *after)
{
	struct port_owners old = ranges_of(before);
	struct port_owners new = ranges_of(after);
	struct successions successions = { 0 };
	size_t start = 0;

	array_for_each(range, &old) {
		uint32_t left = range->last - range->first + 1;

		while (start < new.count && range_precedes(&new.items[start], range))
			start++;
		for (size_t i = start; i < new.count && !range_precedes(range, &new.items[i]);
		     i++) {
			const struct owned_ports *taker = &new.items[i];
			uint32_t ports =
				MIN(range->last, taker->last) - MAX(range->first, taker->first) + 1;

			*array_push(&successions) =
				(struct succession){ range->owner, taker->owner, ports };
			left -= ports;
		}
		if (left)
			*array_push(&successions) =
				(struct succession){ range->owner, NO_OWNER, left };
	}
	successions_sum(&successions);
	free(old.items);
	free(new.items);
	return successions;
}
