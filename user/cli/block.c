// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `halbach block`, `unblock` and `block list`. */
#include <stdlib.h>
#include <sys/param.h>

#include "cli/client.h"
#include "cli/output.h"

/* An operand may list several, with commas between them. */
static enum exit_status blocks_change(struct invocation *call, const char *path)
{
	json_t *prefixes = json_array();

	array_for_each(operand, &call->operands)
		list_add_each(prefixes, *operand);
	return client_show(
		call,
		client_call(call,
			    (struct api_call){ "POST", path,
					       .body = json_pack("{so ss*}", "prefixes", prefixes,
								 "for", flag_text(call, "for")) }),
		client_print_changes);
}

static enum exit_status block_run(struct invocation *call)
{
	return blocks_change(call, "blocks/add");
}

static enum exit_status unblock_run(struct invocation *call)
{
	return blocks_change(call, "blocks/remove");
}

static void print_blocks(const json_t *blocks)
{
	const json_t *block;
	struct grid grid;
	size_t i;

	if (!json_array_size(blocks)) {
		puts("nothing is blocked");
		return;
	}
	grid = grid_begin("", "PREFIX >SINCE >LEFT");
	json_array_foreach(blocks, i, block) {
		const long long left_ms = field_number(block, "remaining_ms");

		grid_cell(&grid, "%s", field_text(block, "prefix"));
		grid_cell(&grid, "%s", field_age(block, "since").text);
		grid_cell(&grid, "%s",
			  left_ms ? duration_text(roundup(left_ms, 1000)).text : "no end");
	}
	grid_finish(&grid);
}

static enum exit_status block_list_run(struct invocation *call)
{
	return client_show(call, client_call(call, (struct api_call){ "GET", .path = "blocks" }),
			   print_blocks);
}

static const struct flag block_flags[] = {
	{ "for", "TIME", .help = "end by itself after that long (default: never)" },
	{ 0 },
};

const struct command block_commands[] = {
	{ "block", "PREFIX...", "Drop clients' packets now; \"block list\" shows the blocks", 1,
	  OPERANDS_ANY, block_flags, .run = block_run },
	{ "block list", "", "List the blocks", .run = block_list_run },
	{ "unblock", "PREFIX...", "End blocks", 1, OPERANDS_ANY, .run = unblock_run },
	{ 0 },
};
