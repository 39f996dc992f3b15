/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Warnings of what would make a failover lose flows although sync is on. */
#pragma once

#include "api/snapshot.h"

void warnings_add_sync(json_t *lines, const struct snapshot *snapshot);
