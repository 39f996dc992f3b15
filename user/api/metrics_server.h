/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The listener for Prometheus. It is open to the network, so it serves one page and takes no input.
 */
#pragma once

#include <event2/buffer.h>

#include "api/hooks.h"
#include "api/http_listener.h"
#include "util/error.h"

struct page_job;

struct metrics_server {
	struct event_base *base;
	const struct api_hooks *hooks;

	char *endpoint; /* null while it does not listen */
	struct http_listener *listener;
	struct evbuffer *page; /* the last one, which slow readers share */
	int64_t fresh_until_ms;
	struct page_job *job; /* the page that is being made, or null */
	ARRAY(struct evhttp_request *) waiting; /* for that page */
};

/* Whether `endpoint` could be listened on once `present`, which may be null, is closed. */
int metrics_server_check(const char *endpoint, const char *present, struct error *err);
/* Listens there from now on, or with null nowhere. */
int metrics_server_move(struct metrics_server *server, const char *endpoint, struct error *err);
