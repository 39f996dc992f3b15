/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The JSON API: which request means which view or change. */
#pragma once

#include "daemon/http.h"

/* An http_handler whose context is the daemon. */
void api_handle(void *context, const struct http_request *request);
