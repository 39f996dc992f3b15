/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The daemon's state in Prometheus's text format. */
#pragma once

#include <event2/buffer.h>

#include "daemon/daemon.h"

/* An http_page whose context is the daemon. */
int metrics_write(void *context, struct evbuffer *out);
