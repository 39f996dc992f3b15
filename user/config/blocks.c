// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/blocks.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "hash.h"
#include "util/shared.h"

/* Beyond so many that have ended, the oldest are forgotten early. */
#define ENDED_MAX BLOCKS_MAX

static void blocks_destroy(void *blocks)
{
	free(((struct blocks *)blocks)->all.items);
}

static int version_order(const void *left, const void *right)
{
	const int64_t a = ((const struct block *)left)->version;
	const int64_t b = ((const struct block *)right)->version;

	return (a < b) - (a > b);
}

/* The latest of each prefix comes first. */
static int change_order(const void *left, const void *right)
{
	return prefix_order(left, right) ?: version_order(left, right);
}

static void array_forget_oldest(struct block_array *all, int64_t now)
{
	size_t ended = 0;
	size_t kept = 0;

	array_sort(all, version_order);
	array_for_each(block, all)
		if (block_is_active(block, now) || ++ended <= ENDED_MAX)
			all->items[kept++] = *block;
	all->count = kept;
	array_sort(all, prefix_order);
}

static void blocks_add(struct blocks *blocks, const struct block *block)
{
	const bool active = block_is_active(block, blocks->now);
	const __be32 *word = block->prefix.address.word;
	const uint64_t parts[] = { (uint64_t)word[0] << 32 | word[1],
				   (uint64_t)word[2] << 32 | word[3],
				   block->prefix.address.family << 8 | block->prefix.length,
				   block->until };

	if (block->kept_until <= blocks->now)
		return;
	*array_push(&blocks->all) = *block;
	blocks->active += active;
	blocks->next_change = MIN(blocks->next_change, active ? block->until : block->kept_until);
	for (size_t i = 0; active && i < ARRAY_SIZE(parts); i++)
		blocks->digest = hb_hash_finish(blocks->digest + parts[i]) + 1;
}

const struct blocks *blocks_merge(const struct blocks *before, struct block_array *changes,
				  int64_t now)
{
	const struct block_array old = before ? before->all : (struct block_array){ 0 };
	struct blocks *blocks = shared_new(sizeof(*blocks), blocks_destroy);
	size_t next = 0;

	*blocks = (struct blocks){ .now = now, .next_change = BLOCK_FOREVER };
	array_sort(changes, change_order);
	array_for_each(change, changes) {
		const struct block *latest = change;

		if (change > changes->items && !prefix_order(change - 1, change))
			continue;
		while (next < old.count && prefix_order(&old.items[next], change) < 0)
			blocks_add(blocks, &old.items[next++]);
		if (next < old.count && !prefix_order(&old.items[next], change)) {
			latest = old.items[next].version < change->version ? change
									   : &old.items[next];
			next++;
		}
		blocks_add(blocks, latest);
	}
	while (next < old.count)
		blocks_add(blocks, &old.items[next++]);
	if (blocks->all.count - blocks->active > ENDED_MAX)
		array_forget_oldest(&blocks->all, now);
	return blocks;
}

const struct blocks *blocks_lacked_by(const struct blocks *told, const struct blocks *own)
{
	struct block_array lacked = { 0 };
	const struct blocks *blocks;

	array_for_each(block, &told->all) {
		const struct block *known = blocks_find(own, &block->prefix);

		if (known ? known->version < block->version : block_is_active(block, own->now))
			*array_push(&lacked) = *block;
	}
	blocks = blocks_merge(NULL, &lacked, own->now);
	free(lacked.items);
	return blocks;
}

const struct block *blocks_find(const struct blocks *blocks, const struct prefix *prefix)
{
	return array_search(&blocks->all, prefix, prefix_order);
}

const struct block *blocks_match(const struct blocks *blocks, const struct prefix *prefix,
				 int64_t now)
{
	const struct block *longest = NULL;

	for (uint32_t length = 0; length <= prefix->length; length++) {
		const struct prefix wider = prefix_of(&prefix->address, length);
		const struct block *block = blocks_find(blocks, &wider);

		if (block && block_is_active(block, longest ? longest->until : now))
			longest = block;
	}
	return longest;
}

struct short_text block_term_text(const struct block *block, int64_t now)
{
	struct short_text out = { "for good" };

	if (block->until != BLOCK_FOREVER)
		snprintf(out.text, sizeof(out.text), "for %.40s",
			 duration_text(roundup(block->until - now, 1000)).text);
	return out;
}
