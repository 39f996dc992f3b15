// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The page of `halbach top` that has the backends' rates. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cli/client.h"
#include "cli/output.h"
#include "cli/top/screen.h"
#include "util/clock.h"

#define BAR_MAX 40
#define FIGURES_WIDTH 54
#define REPLIES_WIDTH 12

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

static void backends_sample(struct screen *screen, struct invocation *call)
{
	static const char *const wanted[] = { "packets", "bytes", "reply_packets", "reply_bytes" };
	double seconds = (double)MAX(clock_ms() - screen->sampled_ms, 1) / 1000;
	json_t *counters = json_object();
	const char *reason;
	bool absent;
	json_t *item;
	size_t i;

	json_decref(screen->shown);
	json_decref(screen->ready);
	screen->shown = client_call(call, (struct api_call){ "GET", "stats", .absent = &absent });
	screen->ready = client_call(call, (struct api_call){ "GET", "ready", .absent = &absent });
	json_object_clear(screen->rates);
	json_object_foreach(json_object_get(screen->shown, "drops"), reason, item)
		rate_update(screen, counters, reason, json_integer_value(item), seconds);
	json_array_foreach(json_object_get(screen->shown, "backends"), i, item) {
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
				 .nat = json_is_object(json_object_get(screen->shown, "nat")) };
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
	screen_put(A_NORMAL, "NAT: %s sessions of %s   replies: %s packets/s   %sbit/s",
		   amount_text((double)field_number(nat, "sessions")).text,
		   amount_text((double)field_number(nat, "capacity")).text,
		   amount_text(totals->reply_packets).text,
		   amount_text(8 * totals->reply_bytes).text);
}

static void draw_heading(const struct screen *screen, const struct totals *totals)
{
	const json_t *flows = json_object_get(screen->shown, "flows");
	const char *unready = field_text(screen->ready, "reason");
	const char *reason;
	bool any = false;
	json_t *count;

	screen_put(A_BOLD, "%s packets/s   %sbit/s   %s flows of %s   ",
		   amount_text(totals->packets).text, amount_text(8 * totals->bytes).text,
		   amount_text((double)field_number(flows, "tracked")).text,
		   amount_text((double)field_number(flows, "capacity")).text);
	screen_put(COLOR_PAIR(*unready ? BAD : GOOD), "%s%s", *unready ? "not ready: " : "ready",
		   unready);
	move(1, 0);
	screen_put(A_NORMAL, "drops/s:");
	json_object_foreach(json_object_get(screen->shown, "drops"), reason, count) {
		double rate = json_number_value(json_object_get(screen->rates, reason));

		if (rate > 0)
			screen_put(COLOR_PAIR(BAD), " %s %s", reason,
				   amount_text(MAX(rate, 1)).text);
		any |= rate > 0;
	}
	screen_put(A_NORMAL, "%s", any ? "" : " none");
	if (totals->nat)
		draw_nat(json_object_get(screen->shown, "nat"), totals);
	move(HEADING_ROWS - 1, 0);
	screen_put(A_REVERSE, "%-*s  %-8s %6s %9s %8s%s %7s  %-*s", totals->name_width,
		   "SERVICE/BACKEND", "STATE", "SHARE", "PACKETS/S", "BIT/S",
		   totals->nat ? " REPLY BIT/S" : "", "FLOWS", COLS, "LOAD");
}

static void draw_backend(const struct screen *screen, const json_t *backend,
			 const struct totals *totals)
{
	const char *service = field_text(backend, "service");
	const char *state = field_text(backend, "state");
	double packets = backend_rate(screen, backend, "packets");
	int room = MIN(COLS - totals->name_width - FIGURES_WIDTH - totals->nat * REPLIES_WIDTH,
		       BAR_MAX);

	screen_put(A_NORMAL, "%s/%-*s  ", service, totals->name_width - 1 - (int)strlen(service),
		   field_backend(backend).text);
	screen_put(state_colour(state), "%-8s", state);
	screen_put(A_NORMAL, " %5.1f%% %9s %8s",
		   100 * json_number_value(json_object_get(backend, "share")),
		   amount_text(packets).text,
		   amount_text(8 * backend_rate(screen, backend, "bytes")).text);
	if (totals->nat)
		screen_put(
			A_NORMAL, "%*s", REPLIES_WIDTH,
			json_object_get(backend, "reply_bytes")
				? amount_text(8 * backend_rate(screen, backend, "reply_bytes")).text
				: "");
	screen_put(A_NORMAL, " %7s  ", amount_text((double)field_number(backend, "flows")).text);
	attrset(state_colour(state));
	for (int cell = 0; cell * totals->most_packets < packets * room; cell++)
		addstr("■");
	screen_put(A_DIM, "%s%s", packets > 0 ? " " : "", field_text(backend, "reason"));
}

static void backends_draw(struct screen *screen)
{
	const json_t *backends = json_object_get(screen->shown, "backends");
	struct totals totals = totals_of(screen, backends);
	const json_t *backend;

	draw_heading(screen, &totals);
	for (int row = 0; (backend = screen_begin_row(screen, backends, row)); row++)
		draw_backend(screen, backend, &totals);
}

const struct page backends_page = { backends_sample, backends_draw, INT32_MAX };
