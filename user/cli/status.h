/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Parts of `status` that other commands print too. */
#pragma once

#include "cli/command.h"

void print_backends(const json_t *backends, const char *indent, bool with_service);
/* What the kernel alone can tell, or null with the cause added to `call->err`. */
json_t *status_without_daemon(struct invocation *call);
void print_readiness(const json_t *readiness);
