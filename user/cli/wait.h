/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `--wait`: follows backends until a drain or an enable has had its effect. */
#pragma once

#include <stdint.h>

#include "cli/command.h"

#define WAIT_TIMEOUT_FLAG \
	"timeout", "TIME", .help = "give up waiting after this, with exit status 3 (default: 5m)"

enum awaited {
	AWAIT_DRAINED,
	AWAIT_UP,
};

/* Reads `--timeout`, so that a bad one is refused before anything is changed. */
int wait_timeout(struct invocation *call, uint32_t *ms);
/* `service` may be null for all. On success `*final` has the backends as they ended. */
enum exit_status wait_for_backends(struct invocation *call, enum awaited awaited,
				   const char *service, const json_t *addresses,
				   uint32_t timeout_ms, json_t **final);
