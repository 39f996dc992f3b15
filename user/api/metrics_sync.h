/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The metrics of sync's peers. */
#pragma once

#include "api/metrics_page.h"

void metrics_write_sync(struct metrics_page *page);
