/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The members map, which is also the record of who has which id. An id is free, then live, then
 * retired; only the sweep that clears its last flow entries makes it free again.
 */
#pragma once

#include <stdint.h>

#include "dataplane/plan.h"

/* Gives each member of the plan the id that it has, or a free one. False if those run out. */
bool members_assign(const struct hb_member *members, struct plan *plan);
/* These two return whether packets in flight must finish before the map is changed again. */
bool members_write(struct hb_member *members, struct plan *plan);
bool members_retire_others(struct hb_member *members, const struct plan *plan);

static inline uint32_t member_service(const struct hb_member *member)
{
	return member->word >> HB_MEMBER_SERVICE_SHIFT;
}

static inline bool member_is_retired(const struct hb_member *member)
{
	return member->address.family && !member_service(member);
}

uint16_t ticks_from_ms(uint32_t ms);
