// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `halbach top`: live rates in the terminal. */
#include <curses.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli/client.h"
#include "cli/output.h"
#include "util/clock.h"

#define HEADING_ROWS 4
#define BAR_MAX 40
#define FIGURES_WIDTH 54
#define REPLIES_WIDTH 12

enum colour {
	PLAIN,
	GOOD,
	CHANGING,
	BAD,
};

struct screen {
	json_t *stats;
	json_t *earlier; /* counters by name, as of the sample before */
	json_t *rates; /* likewise, for each second */
	json_t *ready;
	int64_t sampled_ms;
	int first_row;
};

static void rate_update(struct screen *screen, json_t *counters, const char *name, long long count,
			double seconds)
{
	const json_t *before = json_object_get(screen->earlier, name);

	json_object_set_new(counters, name, json_integer(count));
	json_object_set_new(
		screen->rates, name,
		json_real(before ? MAX(count - json_integer_value(before), 0) / seconds : 0));
}

static char *rate_name(const json_t *backend, const char *counter)
{
	return mem_format("%s %s %s", field_text(backend, "service"), field_backend(backend).text,
			  counter);
}

static void screen_sample(struct screen *screen, struct invocation *call)
{
	static const char *const wanted[] = { "packets", "bytes", "reply_packets", "reply_bytes" };
	double seconds = (double)MAX(clock_ms() - screen->sampled_ms, 1) / 1000;
	json_t *counters = json_object();
	const char *reason;
	bool absent;
	json_t *item;
	size_t i;

	screen->sampled_ms = clock_ms();
	json_decref(screen->stats);
	json_decref(screen->ready);
	screen->stats = client_call(call, (struct api_call){ "GET", "stats", .absent = &absent });
	screen->ready = client_call(call, (struct api_call){ "GET", "ready", .absent = &absent });
	json_object_clear(screen->rates);
	json_object_foreach(json_object_get(screen->stats, "drops"), reason, item)
		rate_update(screen, counters, reason, json_integer_value(item), seconds);
	json_array_foreach(json_object_get(screen->stats, "backends"), i, item) {
		for (size_t j = 0; j < ARRAY_SIZE(wanted); j++) {
			char *name = rate_name(item, wanted[j]);

			rate_update(screen, counters, name, field_number(item, wanted[j]), seconds);
			free(name);
		}
	}
	json_decref(screen->earlier);
	screen->earlier = counters;
}

static double backend_rate(const struct screen *screen, const json_t *backend, const char *counter)
{
	char *name = rate_name(backend, counter);
	double rate = json_number_value(json_object_get(screen->rates, name));

	free(name);
	return rate;
}

static struct short_text amount_text(double amount)
{
	const char *prefix = " kMGT";
	struct short_text out;

	for (; amount >= 999.5 && prefix[1]; prefix++)
		amount /= 1000;
	snprintf(out.text, sizeof(out.text), *prefix == ' ' ? "%.0f" : "%.1f%c", amount, *prefix);
	return out;
}

/* It cuts the text off at the right edge, where curses would wrap it. */
PRINTF(2, 3) static void put(attr_t attributes, const char *format, ...)
{
	va_list arguments;
	char text[512];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	text_make_printable(text);
	attrset(attributes);
	addnstr(text, MAX(COLS - 1 - getcurx(stdscr), 0));
}

static attr_t state_colour(const char *state)
{
	if (!strcmp(state, "up"))
		return COLOR_PAIR(GOOD);
	return COLOR_PAIR(strcmp(state, "down") ? CHANGING : BAD);
}

struct totals {
	double packets;
	double bytes;
	double reply_packets;
	double reply_bytes;
	double most_packets; /* of one backend */
	int name_width;
	bool nat;
};

static struct totals totals_of(const struct screen *screen, const json_t *backends)
{
	struct totals totals = { .name_width = (int)strlen("SERVICE/BACKEND"),
				 .nat = json_is_object(json_object_get(screen->stats, "nat")) };
	const json_t *backend;
	size_t i;

	json_array_foreach(backends, i, backend) {
		double packets = backend_rate(screen, backend, "packets");

		totals.packets += packets;
		totals.bytes += backend_rate(screen, backend, "bytes");
		totals.reply_packets += backend_rate(screen, backend, "reply_packets");
		totals.reply_bytes += backend_rate(screen, backend, "reply_bytes");
		totals.most_packets = MAX(totals.most_packets, packets);
		totals.name_width =
			MAX(totals.name_width, (int)(strlen(field_text(backend, "service")) + 1 +
						     strlen(field_backend(backend).text)));
	}
	return totals;
}

static void draw_nat(const json_t *nat, const struct totals *totals)
{
	move(2, 0);
	put(A_NORMAL, "NAT: %s sessions of %s   replies: %s packets/s   %sbit/s",
	    amount_text((double)field_number(nat, "sessions")).text,
	    amount_text((double)field_number(nat, "capacity")).text,
	    amount_text(totals->reply_packets).text, amount_text(8 * totals->reply_bytes).text);
}

static void draw_heading(const struct screen *screen, const struct totals *totals)
{
	const json_t *flows = json_object_get(screen->stats, "flows");
	const char *unready = field_text(screen->ready, "reason");
	const char *reason;
	bool any = false;
	json_t *count;

	put(A_BOLD, "%s packets/s   %sbit/s   %s flows of %s   ", amount_text(totals->packets).text,
	    amount_text(8 * totals->bytes).text,
	    amount_text((double)field_number(flows, "tracked")).text,
	    amount_text((double)field_number(flows, "capacity")).text);
	put(COLOR_PAIR(*unready ? BAD : GOOD), "%s%s", *unready ? "not ready: " : "ready", unready);
	move(1, 0);
	put(A_NORMAL, "drops/s:");
	json_object_foreach(json_object_get(screen->stats, "drops"), reason, count) {
		double rate = json_number_value(json_object_get(screen->rates, reason));

		if (rate > 0)
			put(COLOR_PAIR(BAD), " %s %s", reason, amount_text(MAX(rate, 1)).text);
		any |= rate > 0;
	}
	put(A_NORMAL, "%s", any ? "" : " none");
	if (totals->nat)
		draw_nat(json_object_get(screen->stats, "nat"), totals);
	move(HEADING_ROWS - 1, 0);
	put(A_REVERSE, "%-*s  %-8s %6s %9s %8s%s %7s  %-*s", totals->name_width, "SERVICE/BACKEND",
	    "STATE", "SHARE", "PACKETS/S", "BIT/S", totals->nat ? " REPLY BIT/S" : "", "FLOWS",
	    COLS, "LOAD");
}

static void draw_backend(const struct screen *screen, const json_t *backend,
			 const struct totals *totals)
{
	const char *service = field_text(backend, "service");
	const char *state = field_text(backend, "state");
	double packets = backend_rate(screen, backend, "packets");
	int room = MIN(COLS - totals->name_width - FIGURES_WIDTH - totals->nat * REPLIES_WIDTH,
		       BAR_MAX);

	put(A_NORMAL, "%s/%-*s  ", service, totals->name_width - 1 - (int)strlen(service),
	    field_backend(backend).text);
	put(state_colour(state), "%-8s", state);
	put(A_NORMAL, " %5.1f%% %9s %8s",
	    100 * json_number_value(json_object_get(backend, "share")), amount_text(packets).text,
	    amount_text(8 * backend_rate(screen, backend, "bytes")).text);
	if (totals->nat)
		put(A_NORMAL, "%*s", REPLIES_WIDTH,
		    json_object_get(backend, "reply_bytes")
			    ? amount_text(8 * backend_rate(screen, backend, "reply_bytes")).text
			    : "");
	put(A_NORMAL, " %7s  ", amount_text((double)field_number(backend, "flows")).text);
	attrset(state_colour(state));
	for (int cell = 0; cell * totals->most_packets < packets * room; cell++)
		addstr("■");
	put(A_DIM, "%s%s", packets > 0 ? " " : "", field_text(backend, "reason"));
}

static void screen_draw(struct screen *screen, const struct error *err)
{
	const json_t *backends = json_object_get(screen->stats, "backends");
	struct totals totals = totals_of(screen, backends);
	int rows = LINES - HEADING_ROWS - 1;

	erase();
	if (screen->stats)
		draw_heading(screen, &totals);
	else
		put(COLOR_PAIR(BAD), "%s", err->text);
	screen->first_row = MAX(MIN(screen->first_row, (int)json_array_size(backends) - rows), 0);
	for (int row = 0; row < rows && json_array_get(backends, screen->first_row + row); row++) {
		move(HEADING_ROWS + row, 0);
		draw_backend(screen, json_array_get(backends, screen->first_row + row), &totals);
	}
	move(LINES - 1, 0);
	put(A_DIM, "q quits; the arrow and page keys scroll");
	refresh();
}

static int key_rows(int key)
{
	if (key == KEY_NPAGE || key == KEY_PPAGE)
		return (key == KEY_NPAGE ? 1 : -1) * (LINES - HEADING_ROWS - 1);
	return (key == KEY_DOWN) - (key == KEY_UP);
}

static void screen_run(struct screen *screen, struct invocation *call, uint32_t interval_ms)
{
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	if (!getenv("NO_COLOR") && start_color() == OK && use_default_colors() == OK) {
		init_pair(GOOD, COLOR_GREEN, -1);
		init_pair(CHANGING, COLOR_YELLOW, -1);
		init_pair(BAD, COLOR_RED, -1);
	}
	/* A terminal that has hung up fails each read at once. */
	for (int key = ERR; key != 'q' && isatty(STDIN_FILENO); key = getch()) {
		if (clock_ms() - screen->sampled_ms >= interval_ms)
			screen_sample(screen, call);
		screen->first_row += key_rows(key);
		screen_draw(screen, &call->err);
		timeout((int)MAX(screen->sampled_ms + interval_ms - clock_ms(), 0));
	}
}

static enum exit_status top_run(struct invocation *call)
{
	struct screen screen = { .first_row = 0 };
	SCREEN *terminal = NULL;
	uint32_t interval_ms;

	if (duration_parse(flag_text(call, "interval") ?: "1s", &interval_ms, &call->err)) {
		error_format_prefix(&call->err, "--interval");
		return EXIT_MISUSE;
	}
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) || call->json) {
		error_format(&call->err,
			     "top needs a terminal; scripts can use \"halbach --json stats\"");
		return EXIT_MISUSE;
	}
	screen.rates = json_object();
	screen_sample(&screen, call);
	if (screen.stats && !(terminal = newterm(NULL, stdout, stdin)))
		error_format(&call->err, "the terminal's type is unknown; set TERM");
	if (terminal) {
		screen_run(&screen, call, MIN(MAX(interval_ms, 100), INT32_MAX));
		endwin();
		delscreen(terminal);
	}
	json_decref(screen.stats);
	json_decref(screen.ready);
	json_decref(screen.rates);
	json_decref(screen.earlier);
	return terminal ? EXIT_DONE : EXIT_FAILED;
}

static const struct flag top_flags[] = {
	{ "interval", "TIME", .help = "between updates (default: 1s)" },
	{ 0 },
};

const struct command top_commands[] = {
	{ "top", "", "Show live rates, shares and states", .flags = top_flags, .run = top_run },
	{ 0 },
};
