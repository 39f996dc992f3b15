/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The JSON API: which request means which view or change. */
#pragma once

#include "api/hooks.h"
#include "api/views.h"

/* What a request asks for: a view, a change, or with neither a detach. */
struct routed_request {
	view_function view;
	struct snapshot_needs needs; /* of the view */
	edit_function edit;
	bool has_etag;
	json_t *arguments; /* the caller frees these, also after a refusal */
};

enum http_status routes_read(const struct http_request *request, struct routed_request *call,
			     struct error *err);
/* An http_handler whose context is a struct api_hooks. */
void routes_handle(void *context, const struct http_request *request);
