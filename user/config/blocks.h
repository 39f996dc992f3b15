/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The clients that commands have blocked. Peers merge their lists, and for each prefix the later
 * version wins. So a block that has ended stays listed while a peer may still have an earlier one.
 */
#pragma once

#include "util/prefix.h"

#define BLOCKS_MAX 65536
#define BLOCK_FOREVER INT64_MAX
/* A peer that has been away for longer may bring back a block that has been lifted. */
#define BLOCK_MEMORY_MS (INT64_C(30) * 24 * 3600 * 1000)

/* It has no padding. Times are by clock_steady_ms(). */
struct block {
	struct prefix prefix;
	int64_t until;
	int64_t kept_until; /* no earlier than that */
	int64_t version; /* the wall time of its command, unless that would not be later */
};

/* In prefix_order(). */
struct block_array {
	struct block *items;
	size_t count;
};

/* A shared object (util/shared.h). */
struct blocks {
	struct block_array all;
	int64_t now; /* when it was made, which the rest is true of */
	size_t active;
	int64_t next_change; /* when one ends or is forgotten, or BLOCK_FOREVER */
	uint64_t digest; /* of the active ones, or 0 */
};

static inline bool block_is_active(const struct block *block, int64_t now)
{
	return block->until > now;
}

/* `before`, which may be null, with each of `changes` that is later. It sorts those. */
const struct blocks *blocks_merge(const struct blocks *before, struct block_array *changes,
				  int64_t now);
/* Those of `told` that would change what `own` blocks, or what it remembers of a prefix. */
const struct blocks *blocks_lacked_by(const struct blocks *told, const struct blocks *own);
const struct block *blocks_find(const struct blocks *blocks, const struct prefix *prefix);
/* Of the active blocks that contain the prefix, the one that lasts longest; or null. */
const struct block *blocks_match(const struct blocks *blocks, const struct prefix *prefix,
				 int64_t now);
/* "for good", or "for 10m". */
struct short_text block_term_text(const struct block *block, int64_t now);
