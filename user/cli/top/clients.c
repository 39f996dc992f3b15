// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The page of `halbach top` that has the busiest clients. */
#include <string.h>
#include <sys/param.h>

#include "cli/client.h"
#include "cli/output.h"
#include "cli/top/screen.h"
#include "util/clock.h"

/* The daemon tells of no more than the last two seconds. */
#define INTERVAL_MAX_MS 2000
#define HEADINGS "CLIENT >SHARE >PACKETS/S >BIT/S SERVICE NOTE"

static json_t *clients_fetch(struct invocation *call, bool *absent)
{
	return client_call(call, (struct api_call){ "GET", "clients", .absent = absent });
}

static void clients_sample(struct screen *screen, struct invocation *call)
{
	bool absent;

	json_decref(screen->shown);
	screen->shown = clients_fetch(call, &absent);
}

static double client_percent(const json_t *client)
{
	return 100 * json_number_value(json_object_get(client, "share"));
}

static struct short_text packets_text(const json_t *object)
{
	return amount_text((double)field_number(object, "packets_per_second"));
}

static struct short_text bits_text(const json_t *client)
{
	return amount_text(8 * (double)field_number(client, "bytes_per_second"));
}

static void clients_draw(struct screen *screen)
{
	const json_t *clients = json_object_get(screen->shown, "clients");
	int width = (int)strlen("CLIENT");
	const json_t *client;
	size_t i;

	json_array_foreach(clients, i, client)
		width = MAX(width, (int)strlen(field_text(client, "client")));
	screen_put(A_BOLD, "%s packets/s to VIPs", packets_text(screen->shown).text);
	screen_put(A_NORMAL, ", by %lld samples", field_number(screen->shown, "samples"));
	move(HEADING_ROWS - 1, 0);
	screen_put(A_REVERSE, "%-*s %6s %9s %8s  %-*s", width, "CLIENT", "SHARE", "PACKETS/S",
		   "BIT/S", COLS, "SERVICE");
	for (int row = 0; (client = screen_begin_row(screen, clients, row)); row++) {
		screen_put(A_NORMAL, "%-*s %5.1f%% %9s %8s  %s ", width,
			   field_text(client, "client"), client_percent(client),
			   packets_text(client).text, bits_text(client).text,
			   field_text(client, "service"));
		screen_put(COLOR_PAIR(BAD), "%s", field_text(client, "refused"));
	}
}

const struct page clients_page = { clients_sample, clients_draw, INTERVAL_MAX_MS };

static void print_clients(const json_t *reply)
{
	const json_t *client;
	struct grid grid;
	size_t i;

	printf("%s packets/s to VIPs, by %lld samples\n", packets_text(reply).text,
	       field_number(reply, "samples"));
	if (!field_number(reply, "samples"))
		return;
	grid = grid_begin("", HEADINGS);
	json_array_foreach(json_object_get(reply, "clients"), i, client) {
		grid_cell(&grid, "%s", field_text(client, "client"));
		grid_cell(&grid, "%.1f%%", client_percent(client));
		grid_cell(&grid, "%s", packets_text(client).text);
		grid_cell(&grid, "%s", bits_text(client).text);
		grid_cell(&grid, "%s", field_text(client, "service"));
		grid_cell(&grid, "%s", field_text(client, "refused"));
	}
	grid_finish(&grid);
}

enum exit_status clients_print_once(struct invocation *call, uint32_t interval_ms)
{
	json_t *begun = clients_fetch(call, NULL);

	if (!begun)
		return EXIT_FAILED;
	json_decref(begun);
	clock_sleep_ms(interval_ms);
	return client_show(call, clients_fetch(call, NULL), print_clients);
}
