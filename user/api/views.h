/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the API shows. A view only reads a snapshot, the kernel's maps and the list of events. */
#pragma once

#include "api/control_server.h"
#include "api/snapshot.h"

struct view {
	const struct snapshot *snapshot;
	const json_t *arguments;
	enum http_status status; /* of a failure */
	struct error *err;
};

/* Gives null on failure. */
typedef json_t *(*view_function)(struct view *view);

json_t *view_status(struct view *view);
json_t *view_stats(struct view *view);
json_t *view_ready(struct view *view);
json_t *view_services(struct view *view);
json_t *view_service(struct view *view);
json_t *view_backends(struct view *view);
json_t *view_config(struct view *view);
json_t *view_overlay(struct view *view);
json_t *view_events(struct view *view);
json_t *view_table(struct view *view);
json_t *view_which(struct view *view);
json_t *view_flows(struct view *view);
json_t *view_clients(struct view *view);
json_t *view_blocks(struct view *view);

/* The service that the request names, or null. */
const struct applied_service *view_find_service(struct view *view);
json_t *view_fingerprint(uint64_t fingerprint);
/* The part of the status about the policies. */
json_t *view_policies(const struct snapshot *snapshot);
json_t *view_session(const struct session_view *session, const char *service);
/* Gives the object the backend's `address` and `port`, each null if it has none, and returns it. */
json_t *view_add_backend(json_t *object, const struct hb_backend_key *key);

static inline const char *view_argument(const struct view *view, const char *key)
{
	return json_string_value(json_object_get(view->arguments, key));
}
