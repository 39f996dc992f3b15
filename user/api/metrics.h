/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The daemon's state in Prometheus's text format. */
#pragma once

#include <event2/buffer.h>

#include "api/snapshot.h"

/* Returns -1 if the kernel's counters cannot be read. */
int metrics_write(const struct snapshot *snapshot, struct evbuffer *out);
