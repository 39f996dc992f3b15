/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `--wait`: follows backends until a drain or an enable has had its effect. */
#pragma once

#include <stdint.h>

#include "cli/client.h"

#define WAIT_TIMEOUT_FLAG \
	"timeout", "TIME", .help = "give up waiting after this, with exit status 3 (default: 5m)"

enum awaited {
	AWAIT_DRAINED,
	AWAIT_UP,
};

struct wait_limit {
	int64_t began_ms; /* by the wall clock */
	uint32_t timeout_ms;
	struct api_deadline deadline; /* for all of the command's calls */
};

/* Reads `--timeout`, so that a bad one is refused before anything is changed, and starts it. */
int wait_begin(struct invocation *call, struct wait_limit *limit);
/* Sleeps between two looks, of which the last was asked for at `asked_ms`. */
void wait_pause(const struct wait_limit *limit, int64_t asked_ms);
/* After a change. A null `service` is all. `*final` gets the backends as last seen, if any. */
enum exit_status wait_for_backends(struct invocation *call, enum awaited awaited,
				   const char *service, const json_t *addresses,
				   struct wait_limit *limit, json_t **final);
