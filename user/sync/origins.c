// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/origins.h"

/* When all places are taken, the one that has been out of use for longest is given away. */
static uint32_t origin_enter(const struct origins *origins, const struct turn *turn,
			     uint32_t incarnation)
{
	struct hb_origin *all = turn->program->globals->origins;
	uint32_t chosen = HB_ORIGINS;

	for (uint32_t i = 0; i < HB_ORIGINS; i++) {
		if (all[i].incarnation == incarnation || !all[i].incarnation) {
			chosen = i;
			break;
		}
		if (!origins->fed[i] &&
		    (chosen == HB_ORIGINS || all[i].used_at < all[chosen].used_at))
			chosen = i;
	}
	chosen %= HB_ORIGINS;
	if (all[chosen].incarnation != incarnation)
		all[chosen] = (struct hb_origin){ .incarnation = incarnation };
	all[chosen].used_at = turn->now;
	return chosen;
}

uint32_t origin_begin_dump(struct origins *origins, const struct turn *turn, uint32_t incarnation)
{
	const uint32_t index = origin_enter(origins, turn, incarnation);
	struct hb_origin *origin = &turn->program->globals->origins[index];

	/* In this order, in case the daemon is killed in between. */
	__atomic_store_n(&origin->complete, false, __ATOMIC_SEQ_CST);
	origin->generation++;
	origins->fed[index] = true;
	origins->followed[index] = false;
	return index;
}

void origin_end_dump(struct origins *origins, const struct turn *turn, uint32_t origin)
{
	turn->program->globals->origins[origin].complete = origins->followed[origin] = true;
}

void origin_lose(struct origins *origins, uint32_t origin)
{
	origins->fed[origin] = origins->followed[origin] = false;
}

struct provenance origin_judge(const struct origins *origins, const struct turn *turn,
			       uint32_t incarnation, uint32_t sender)
{
	const uint32_t index = origin_enter(origins, turn, incarnation);
	const struct hb_origin *origin = &turn->program->globals->origins[index];
	const bool first_hand = index == sender;
	const bool confirmed = first_hand || origin->complete;

	return (struct provenance){ origin_tag(index, origin->generation - !confirmed),
				    origin_tag(sender, 0), first_hand,
				    .may_create = first_hand || !origins->followed[index] };
}
