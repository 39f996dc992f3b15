// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/handover.h"

#include <signal.h>
#include <string.h>

#include "cli/client.h"
#include "cli/output.h"
#include "util/clock.h"

#define HANDOVER_MAX_MS 15000
#define LOOK_MS 200

/* A failure is left for the command's own call to find. */
static json_t *call_quietly(const struct invocation *call, const char *method, const char *path)
{
	struct invocation copy = *call;
	bool absent;

	return client_call(&copy, (struct api_call){ method, path, .absent = &absent });
}

static bool list_has(const json_t *list, const char *key, const char *text)
{
	const json_t *item;
	size_t i;

	json_array_foreach(list, i, item)
		if (!strcmp(field_text(item, key), text))
			return true;
	return false;
}

static bool handover_is_due(const json_t *status)
{
	const json_t *vips = json_object_get(json_object_get(status, "announce"), "vips");
	const json_t *link;
	size_t i;

	if (!json_is_true(json_object_get(status, "forwarding")) ||
	    !list_has(json_object_get(json_object_get(status, "sync"), "peers"), "state", "synced"))
		return false;
	json_array_foreach(json_object_get(status, "on_link"), i, link)
		if (!strcmp(field_text(link, "state"), "host") &&
		    list_has(vips, "address", field_text(link, "address")))
			return true;
	return false;
}

/* Takes over `status`. Gives the signal that has cut it short, or 0. */
static int handover_wait(const struct invocation *call, json_t *status, const sigset_t *stops)
{
	const int64_t deadline = clock_ms() + HANDOVER_MAX_MS;
	int stop = -1;

	fputs("waiting: this host still has a VIP, which a peer should take first\n", stderr);
	while (stop < 0 && handover_is_due(status) && clock_ms() < deadline) {
		stop = sigtimedwait(stops, NULL,
				    &(struct timespec){ .tv_nsec = LOOK_MS * 1000000L });
		json_decref(status);
		status = call_quietly(call, "GET", "status");
	}
	json_decref(status);
	return stop < 0 ? 0 : stop;
}

/* One that is ignored, as under nohup, would be delivered once it is blocked. */
static sigset_t signals_that_stop(void)
{
	static const int usual[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action;
	sigset_t stops;

	sigemptyset(&stops);
	for (size_t i = 0; i < ARRAY_SIZE(usual); i++)
		if (!sigaction(usual[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(&stops, usual[i]);
	return stops;
}

bool handover_begin(const struct invocation *call)
{
	json_t *status = call_quietly(call, "GET", "status");
	sigset_t before;
	sigset_t stops;
	json_t *reply;
	bool withdrew;
	int stop;

	if (!handover_is_due(status)) {
		json_decref(status);
		return false;
	}
	/* A withdrawal is stored, so Ctrl-C must not leave it behind. */
	stops = signals_that_stop();
	sigprocmask(SIG_BLOCK, &stops, &before);
	reply = call_quietly(call, "POST", "withdraw");
	withdrew = json_is_true(json_object_get(reply, "changed"));
	json_decref(reply);
	stop = handover_wait(call, status, &stops);
	if (stop && withdrew)
		handover_end(call);
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (stop)
		raise(stop);
	return withdrew;
}

void handover_end(const struct invocation *call)
{
	json_decref(call_quietly(call, "POST", "announce"));
}
