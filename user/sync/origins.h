/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The balancers that flows have come from (struct hb_origin). News of a close is lost while two
 * peers are apart. So a dump begins a generation, and what it has not confirmed by its end is gone.
 */
#pragma once

#include "dataplane/sync/provenance.h"
#include "sync/turn.h"

/* What this process alone knows of them. Empty when zeroed. */
struct origins {
	bool followed[HB_ORIGINS]; /* its dump has ended, and its news is coming */
	bool fed[HB_ORIGINS]; /* it is connected, so its place is not given to another */
};

/* Gives its index. */
uint32_t origin_begin_dump(struct origins *origins, const struct turn *turn, uint32_t incarnation);
void origin_end_dump(struct origins *origins, const struct turn *turn, uint32_t origin);
void origin_lose(struct origins *origins, uint32_t origin);
/* Of a record with that origin, from the peer that has `sender`. */
struct provenance origin_judge(const struct origins *origins, const struct turn *turn,
			       uint32_t incarnation, uint32_t sender);
