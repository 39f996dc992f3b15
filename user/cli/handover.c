// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/handover.h"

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

bool handover_begin(const struct invocation *call)
{
	const int64_t deadline = clock_ms() + HANDOVER_MAX_MS;
	json_t *status = call_quietly(call, "GET", "status");
	json_t *reply = handover_is_due(status) ? call_quietly(call, "POST", "withdraw") : NULL;
	const bool withdrew = json_is_true(json_object_get(reply, "changed"));

	if (reply)
		fputs("waiting: this host still has a VIP, which a peer should take first\n",
		      stderr);
	while (reply && handover_is_due(status) && clock_ms() < deadline) {
		clock_sleep_ms(LOOK_MS);
		json_decref(status);
		status = call_quietly(call, "GET", "status");
	}
	json_decref(status);
	json_decref(reply);
	return withdrew;
}

void handover_end(const struct invocation *call)
{
	json_decref(call_quietly(call, "POST", "announce"));
}
