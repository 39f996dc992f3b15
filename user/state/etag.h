/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Entity tags (RFC 9110, 8.8.3), by which a client can tell that nobody else has made a change. */
#pragma once

#include "config/config.h"

/* With its quotes. Of one service, or with null of all; "" if there is no such service. */
struct short_text etag_of(const struct config *config, const char *service);
/* `list` is the value of If-Match. */
bool etag_matches(const char *list, const struct config *config, const char *service);
