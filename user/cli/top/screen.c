// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/top/screen.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/text.h"

void screen_put(attr_t attributes, const char *format, ...)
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

static int screen_rows(void)
{
	return LINES - HEADING_ROWS - 1;
}

const json_t *screen_begin_row(struct screen *screen, const json_t *list, int row)
{
	screen->first_row =
		MAX(MIN(screen->first_row, (int)json_array_size(list) - screen_rows()), 0);
	move(HEADING_ROWS + row, 0);
	return row < screen_rows() ? json_array_get(list, screen->first_row + row) : NULL;
}

static void screen_draw(struct screen *screen, const struct page *page, const struct error *err)
{
	erase();
	if (screen->shown)
		page->draw(screen);
	else
		screen_put(COLOR_PAIR(BAD), "%s", err->text);
	move(LINES - 1, 0);
	screen_put(A_DIM, "q quits; the arrow and page keys scroll");
	refresh();
}

static void screen_sample(struct screen *screen, const struct page *page, struct invocation *call)
{
	const int64_t now = clock_ms();

	page->sample(screen, call);
	screen->sampled_ms = now;
}

static int key_rows(int key)
{
	if (key == KEY_NPAGE || key == KEY_PPAGE)
		return (key == KEY_NPAGE ? 1 : -1) * screen_rows();
	return (key == KEY_DOWN) - (key == KEY_UP);
}

static void screen_run(struct screen *screen, const struct page *page, struct invocation *call,
		       uint32_t interval_ms)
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
			screen_sample(screen, page, call);
		screen->first_row += key_rows(key);
		screen_draw(screen, page, &call->err);
		timeout((int)MAX(screen->sampled_ms + interval_ms - clock_ms(), 0));
	}
}

enum exit_status screen_show(const struct page *page, struct invocation *call, uint32_t interval_ms)
{
	struct screen screen = { .rates = json_object() };
	SCREEN *terminal = NULL;

	screen_sample(&screen, page, call);
	if (screen.shown && !(terminal = newterm(NULL, stdout, stdin)))
		error_format(&call->err, "the terminal's type is unknown; set TERM");
	if (terminal) {
		screen_run(&screen, page, call, interval_ms);
		endwin();
		delscreen(terminal);
	}
	json_decref(screen.shown);
	json_decref(screen.ready);
	json_decref(screen.rates);
	json_decref(screen.earlier);
	return terminal ? EXIT_DONE : EXIT_FAILED;
}
