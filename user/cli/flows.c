// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `halbach flows`: NAT's sessions. */
#include "cli/client.h"
#include "cli/output.h"

static void print_sessions(const json_t *sessions)
{
	static const char *const columns[] = { "service", "protocol", "client", "vip", "source" };
	struct grid grid = grid_begin("", "SERVICE PROTOCOL CLIENT VIP SOURCE BACKEND STATE >IDLE");
	const json_t *session;
	size_t i;

	json_array_foreach(sessions, i, session) {
		for (size_t column = 0; column < ARRAY_SIZE(columns); column++)
			grid_cell(&grid, "%s", field_text(session, columns[column]));
		grid_cell(&grid, "%s", field_backend(session).text);
		grid_cell(&grid, "%s%s", field_text(session, "state"),
			  json_object_get(session, "at_peer") ? ", at a peer" : "");
		grid_cell(&grid, "%s",
			  duration_text(field_number(session, "idle_ms") / 1000 * 1000).text);
	}
	grid_finish(&grid);
}

static void print_flows(const json_t *reply)
{
	const json_t *sessions = json_object_get(reply, "flows");

	if (!json_is_true(json_object_get(reply, "nat")))
		puts("No service uses NAT, and only NAT sessions can be listed.\n\"halbach which\" "
		     "finds one flow, and \"halbach backend list\" counts them.");
	else if (!field_number(reply, "total"))
		puts("no sessions");
	if (json_array_size(sessions))
		print_sessions(sessions);
	if (json_is_true(json_object_get(reply, "truncated")))
		printf("%zu of %lld sessions are shown; raise --limit, or choose with --backend or "
		       "--client\n",
		       json_array_size(sessions), field_number(reply, "total"));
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
	{ "flows", "[SERVICE]", "List NAT sessions", 0, 1, flags, .run = flows_run },
	{ 0 },
};
