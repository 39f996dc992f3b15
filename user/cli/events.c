// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <string.h>
#include <sys/param.h>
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
		printf("%s  %s", stamp, field_text(event, "text"));
		if (json_object_get(event, "uid"))
			printf(" (uid %lld)", field_number(event, "uid"));
		putchar('\n');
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

/* A duration before now, or a local time; into seconds since 1970. */
static int since_parse(const char *text, long long *since, struct error *err)
{
	static const char *const formats[] = { "%F %T", "%FT%T", "%F %R", "%F", "%T", "%R" };
	time_t now = time(NULL);
	uint32_t ms;

	if (!duration_parse(text, &ms, err)) {
		*since = (clock_wall_ms() - ms) / 1000;
		return 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		struct tm when;
		const char *rest;

		localtime_r(&now, &when);
		when.tm_hour = when.tm_min = when.tm_sec = 0;
		when.tm_isdst = -1;
		rest = strptime(text, formats[i], &when);
		if (rest && !*rest) {
			*since = MAX(mktime(&when), 0);
			return 0;
		}
	}
	return error_set(
		err,
		"--since: \"%.64s\" is not a duration like 10m or 48h, or a time like 14:30 or "
		"\"2030-01-31 14:30\"",
		text);
}

static json_t *events_fetch(struct invocation *call, long long since, long long after)
{
	return client_call(
		call, (struct api_call){ "GET", "events",
					 .query = json_pack("{so so}", "since",
							    json_sprintf("%lld", since), "after",
							    json_sprintf("%lld", after)) });
}

static enum exit_status events_run(struct invocation *call)
{
	long long since = 0;
	long long last = 0;
	json_t *events;

	if (flag_given(call, "since") && since_parse(flag_text(call, "since"), &since, &call->err))
		return EXIT_MISUSE;
	call->err = (struct error){ "" };
	events = events_fetch(call, since, 0);
	if (!flag_given(call, "follow"))
		return client_show(call, events, print_events);
	for (; events; events = events_fetch(call, since, last)) {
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
	{ "since", "TIME", .help = "only those of the last 10m, say, or from a time like 14:30" },
	{ "follow", .help = "go on printing new ones; with --json, one object on each line" },
	{ 0 },
};

const struct command events_commands[] = {
	{ "events", "", "Show recent changes of health, configuration and interfaces",
	  .flags = flags, .run = events_run },
	{ 0 },
};
