// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <time.h>

#include "cli/client.h"
#include "cli/output.h"
#include "util/clock.h"

#define FOLLOW_MS 200

static void print_events(const json_t *events)
{
	const json_t *event;
	size_t i;

	json_array_foreach(events, i, event) {
		time_t when = field_number(event, "time");
		char stamp[32];

		strftime(stamp, sizeof(stamp), "%F %T", localtime_r(&when, &(struct tm){ 0 }));
		printf("%s  %s\n", stamp, field_text(event, "text"));
	}
}

static void print_json_lines(const json_t *events)
{
	const json_t *event;
	size_t i;

	json_array_foreach(events, i, event) {
		json_dumpf(event, stdout, JSON_COMPACT);
		putchar('\n');
	}
}

static json_t *events_fetch(struct invocation *call, long long after)
{
	return client_call(call,
			   (struct api_call){ "GET", "events",
					      .query = json_pack("{so}", "after",
								 json_sprintf("%lld", after)) });
}

static enum exit_status events_run(struct invocation *call)
{
	json_t *events = events_fetch(call, 0);
	long long last = 0;

	if (!flag_given(call, "follow"))
		return client_show(call, events, print_events);
	for (; events; events = events_fetch(call, last)) {
		(call->json ? print_json_lines : print_events)(events);
		last = field_number(json_array_get(events, json_array_size(events) - 1), "id")
			       ?: last;
		json_decref(events);
		if (fflush(stdout))
			break;
		clock_sleep_ms(FOLLOW_MS);
	}
	return EXIT_FAILED;
}

static const struct flag flags[] = {
	{ "follow", .help = "go on printing new ones; with --json, one object on each line" },
	{ 0 },
};

const struct command events_commands[] = {
	{ "events", "", "Show recent changes of health, configuration and interfaces",
	  .flags = flags, .run = events_run },
	{ 0 },
};
