/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Tells the operator what to run on backends, when they or a service's VIPs are new. */
#pragma once

#include "cli/command.h"

void hint_receiver(struct invocation *call, const char *service);
