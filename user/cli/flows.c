// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `halbach flows`: NAT's sessions, and persistent clients. */
#include "cli/client.h"
#include "cli/output.h"

/* The cells that sessions and clients both end with. */
static void print_binding(struct grid *grid, const json_t *item)
{
	grid_cell(grid, "%s", field_backend(item).text);
	grid_cell(grid, "%s%s", field_text(item, "state"),
		  json_object_get(item, "at_peer") ? ", at a peer" : "");
	grid_cell(grid, "%s", duration_text(field_number(item, "idle_ms") / 1000 * 1000).text);
}

static void print_sessions(const json_t *sessions)
{
	static const char *const columns[] = { "service", "protocol", "client", "vip", "source" };
	struct grid grid = grid_begin("", "SERVICE PROTOCOL CLIENT VIP SOURCE BACKEND STATE >IDLE");
	const json_t *session;
	size_t i;

	json_array_foreach(sessions, i, session) {
		for (size_t column = 0; column < ARRAY_SIZE(columns); column++)
			grid_cell(&grid, "%s", field_text(session, columns[column]));
		print_binding(&grid, session);
	}
	grid_finish(&grid);
}

static void print_clients(const json_t *clients)
{
	struct grid grid = grid_begin("", "SERVICE CLIENT BACKEND STATE >IDLE");
	const json_t *client;
	size_t i;

	json_array_foreach(clients, i, client) {
		grid_cell(&grid, "%s", field_text(client, "service"));
		grid_cell(&grid, "%s", field_text(client, "client"));
		print_binding(&grid, client);
	}
	grid_finish(&grid);
}

static void print_part(const json_t *list, long long total, const char *what,
		       void (*print)(const json_t *list))
{
	if (!total)
		printf("no %s\n", what);
	if (json_array_size(list))
		print(list);
	if ((long long)json_array_size(list) < total)
		printf("%zu of %lld %s are shown; raise --limit, or choose with --backend or "
		       "--client\n",
		       json_array_size(list), total, what);
}

static void print_flows(const json_t *reply)
{
	const bool persist = json_is_true(json_object_get(reply, "persist"));
	const bool nat = json_is_true(json_object_get(reply, "nat"));

	if (!nat && !persist)
		puts("No service uses NAT or persist, so there are no sessions or clients to "
		     "list.\n"
		     "\"halbach which\" finds one flow, and \"halbach backend list\" counts them.");
	if (nat)
		print_part(json_object_get(reply, "flows"), field_number(reply, "total"),
			   "sessions", print_sessions);
	if (nat && persist)
		putchar('\n');
	if (persist)
		print_part(json_object_get(reply, "clients"), field_number(reply, "total_clients"),
			   "persistent clients", print_clients);
}

static enum exit_status flows_run(struct invocation *call)
{
	json_t *query = json_pack("{ss* ss* ss* ss*}", "service",
				  call->operands.count ? call->operands.items[0] : NULL, "backend",
				  flag_text(call, "backend"), "client", flag_text(call, "client"),
				  "limit", flag_text(call, "limit"));

	return client_show(call,
			   client_call(call, (struct api_call){ "GET", "flows", .query = query }),
			   print_flows);
}

static const struct flag flags[] = {
	{ "backend", "ADDRESS[:PORT]",
	  .help = "only those to it; a bare address is all its ports" },
	{ "client", "CIDR", .help = "only those from there" },
	{ "limit", "N", .help = "list at most that many, up to 100000 (default: 1000)" },
	{ 0 },
};

const struct command flows_commands[] = {
	{ "flows", "[SERVICE]", "List NAT sessions and persistent clients", 0, 1, flags,
	  .run = flows_run },
	{ 0 },
};
