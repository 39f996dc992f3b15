/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Tells the operator what to run on a backend that was just added. */
#pragma once

#include "cli/command.h"

void hint_receiver(struct invocation *call, const char *service);
