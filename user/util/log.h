/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The daemon's log: one line for each event, on standard error. */
#pragma once

#include "util/mem.h"

void log_line(const char *format, ...) PRINTF(1, 2);
