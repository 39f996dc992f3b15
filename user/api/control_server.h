/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The HTTP server on the control socket. */
#pragma once

#include <event2/event.h>
#include <jansson.h>
#include <sys/types.h>

#include "util/error.h"

enum http_status {
	STATUS_OK = 200,
	STATUS_BAD_REQUEST = 400,
	STATUS_NOT_FOUND = 404,
	STATUS_BAD_METHOD = 405,
	STATUS_CONFLICT = 409,
	STATUS_PRECONDITION_FAILED = 412,
	STATUS_INTERNAL = 500,
};

struct control_server;
struct evbuffer;
struct exchange;

/* It lasts until the handler returns; `exchange` lasts until it is answered. */
struct http_request {
	struct exchange *exchange;
	uid_t uid; /* of the client, or -1 */
	const char *if_match; /* or null, like the next */
	const char *if_none_match;
	const char *method;
	const char *path;
	json_t *query; /* strings by name */
	const char *body;
	size_t body_size;
};

typedef void (*http_handler)(void *context, const struct http_request *request);

/* Only root and `group`, unless that is -1, can connect. Clients wait until the loop runs. */
struct control_server *control_server_open(struct event_base *base, const char *path, gid_t group,
					   http_handler handler, void *context, struct error *err);
/* Whether some request has yet to be answered, or some answer to be sent. */
bool control_server_is_busy(const struct control_server *server);
void control_server_close(struct control_server *server);

/* The text of an answer. Any thread may make one. */
struct evbuffer *control_server_format(const json_t *body);
/* Frees `text`. `etag` may be "". */
void control_server_answer(struct exchange *exchange, enum http_status status, const char *etag,
			   struct evbuffer *text);
/* Whether its client has closed the connection. One that has only ended its request has not. */
bool control_server_is_abandoned(const struct exchange *exchange);
