// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `halbach top`: live rates in the terminal. */
#include <sys/param.h>
#include <unistd.h>

#include "cli/top/screen.h"
#include "util/text.h"

#define INTERVAL_MIN_MS 100

static enum exit_status top_run(struct invocation *call)
{
	const struct page *page = flag_given(call, "clients") ? &clients_page : &backends_page;
	uint32_t interval_ms;

	if (duration_parse(flag_text(call, "interval") ?: "1s", &interval_ms, &call->err)) {
		error_format_prefix(&call->err, "--interval");
		return EXIT_MISUSE;
	}
	interval_ms = MIN(MAX(interval_ms, INTERVAL_MIN_MS), page->interval_max_ms);
	if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && !call->json)
		return screen_show(page, call, interval_ms);
	if (page == &clients_page)
		return clients_print_once(call, interval_ms);
	error_format(&call->err, "top needs a terminal; scripts can use \"halbach --json stats\"");
	return EXIT_MISUSE;
}

static const struct flag top_flags[] = {
	{ "clients", .help = "show the busiest clients; without a terminal, once" },
	{ "interval", "TIME", .help = "between updates (default: 1s)" },
	{ 0 },
};

const struct command top_commands[] = {
	{ "top", "", "Show live rates, shares and states", .flags = top_flags, .run = top_run },
	{ 0 },
};
