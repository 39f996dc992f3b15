// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Edits of the list of blocked clients. */
#include "state/edit.h"

#include <stdlib.h>
#include <sys/param.h>

#include "util/clock.h"

#define note(lines, ...) json_array_append_new(lines, json_sprintf(__VA_ARGS__))

/* Gives each of the request's prefixes once, and nothing else of its block. */
static int request_read_prefixes(const struct edit *edit, struct block_array *listed)
{
	const json_t *prefixes = json_object_get(edit->request, "prefixes");
	struct prefix *prefix;
	const json_t *item;
	size_t i;

	if (!json_array_size(prefixes))
		return error_set(edit->err, "\"prefixes\" must list at least one");
	json_array_foreach(prefixes, i, item) {
		if (!json_is_string(item))
			return error_set(edit->err, "\"prefixes\" must be a list of texts");
		prefix = &array_push(listed)->prefix;
		if (prefix_parse(json_string_value(item), prefix, edit->err))
			return -1;
		if (prefix_text_has_host_bits(json_string_value(item)))
			note(edit->warnings, "%.64s stands for all of %s", json_string_value(item),
			     prefix_text(prefix).text);
	}
	array_sort_unique(listed, prefix_order);
	return 0;
}

/* Makes the change the successor of what the model has for its prefix. */
static void change_follow(struct block *change, const struct model *model, int64_t now)
{
	const struct block *last = blocks_find(model->blocks, &change->prefix);
	/* An unblock may be meant for a block that so far only a peer has. */
	const int64_t outlives = !change->until ? BLOCK_FOREVER : last ? last->kept_until : 0;

	change->kept_until = change->until;
	change->version = MAX(clock_wall_ms(), last ? last->version + 1 : 0);
	if (model->running.sync_peers.count)
		change->kept_until = MAX(change->until, MIN(outlives, now + BLOCK_MEMORY_MS));
}

static int edit_apply_blocks(struct edit *edit, struct block_array *changes, int64_t now)
{
	const size_t before = edit->model->blocks->active;

	model_merge_blocks(edit->model, changes, now);
	if (edit->model->blocks->active <= MAX(before, BLOCKS_MAX))
		return 0;
	return error_set(edit->err,
			 "more than the limit of %d blocks; put long lists into \"deny\"",
			 BLOCKS_MAX);
}

static int request_read_end(const struct edit *edit, int64_t now, int64_t *until)
{
	uint32_t ms;

	*until = BLOCK_FOREVER;
	if (!edit_text(edit, "for"))
		return 0;
	if (duration_parse(edit_text(edit, "for"), &ms, edit->err))
		return error_prefix(edit->err, "for");
	*until = now + ms;
	return ms >= 1000 && ms <= BLOCK_MEMORY_MS
		       ? 0
		       : error_set(edit->err,
				   "for: it must be from 1s to %s; leave it out to block for good",
				   duration_text(BLOCK_MEMORY_MS).text);
}

static void edit_note_block(struct edit *edit, const struct block *change, int64_t now,
			    const char *cause)
{
	const struct block *last = blocks_find(edit->model->blocks, &change->prefix);
	const struct short_text name = prefix_text(&change->prefix);

	if (block_is_active(change, now) && (!last || last->until != change->until))
		note(edit->changes, "%s: blocked %s%s", name.text,
		     block_term_text(change, now).text, cause);
	else if (!block_is_active(change, now) && last && block_is_active(last, now))
		note(edit->changes, "%s: unblocked%s", name.text, cause);
}

int edit_block(struct edit *edit)
{
	const int64_t now = clock_steady_ms();
	struct block_array changes = { 0 };
	int64_t until;
	int result = request_read_end(edit, now, &until) ?: request_read_prefixes(edit, &changes);

	array_for_each(change, &changes) {
		change->until = until;
		change_follow(change, edit->model, now);
		edit_note_block(edit, change, now, "");
	}
	result = result ?: edit_apply_blocks(edit, &changes, now);
	free(changes.items);
	return result;
}

/* Nobody is to believe that a client is back in when it is not. */
static int edit_judge_unblock(struct edit *edit, const struct blocks *before,
			      const struct prefix *prefix, int64_t now)
{
	const struct block *wider = blocks_match(edit->model->blocks, prefix, now);
	const struct block *own = blocks_find(before, prefix);
	const bool was_blocked = own && block_is_active(own, now);

	if (wider && !was_blocked)
		return error_set(edit->err, "%s is blocked as a part of %s; unblock that",
				 prefix_text(prefix).text, prefix_text(&wider->prefix).text);
	if (wider)
		note(edit->warnings, "%s stays blocked as a part of %s", prefix_text(prefix).text,
		     prefix_text(&wider->prefix).text);
	else if (!was_blocked)
		note(edit->warnings, "%s is not blocked; \"halbach block list\" shows what is",
		     prefix_text(prefix).text);
	return 0;
}

int edit_unblock(struct edit *edit)
{
	const struct blocks *before = shared_hold(edit->model->blocks);
	const int64_t now = clock_steady_ms();
	struct block_array changes = { 0 };
	int result = request_read_prefixes(edit, &changes);

	array_for_each(change, &changes) {
		change_follow(change, edit->model, now);
		edit_note_block(edit, change, now, "");
	}
	result = result ?: edit_apply_blocks(edit, &changes, now);
	for (size_t i = 0; i < changes.count && !result; i++)
		result = edit_judge_unblock(edit, before, &changes.items[i].prefix, now);
	free(changes.items);
	shared_release(before);
	return result;
}

int edit_merge_blocks(struct edit *edit)
{
	const struct blocks *before = edit->model->blocks;
	const struct blocks *told = edit->payload;
	const int64_t now = clock_steady_ms();
	struct block_array taken = { 0 };
	size_t active = before->active;

	/* Those that end make room for those that begin. */
	for (int adding = 0; adding < 2; adding++) {
		array_for_each(block, &told->all) {
			const struct block *last = blocks_find(before, &block->prefix);
			const int gain = block_is_active(block, now) -
					 (last && block_is_active(last, before->now));

			if ((gain > 0) != adding || (last && last->version >= block->version) ||
			    (adding && active >= BLOCKS_MAX))
				continue;
			active += gain;
			edit_note_block(edit, block, now, ", by a peer");
			*array_push(&taken) = *block;
		}
	}
	model_merge_blocks(edit->model, &taken, now);
	free(taken.items);
	return 0;
}
