/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What `status` says is wrong. Each warning ends in its remedy, after a semicolon. */
#pragma once

#include "api/snapshot.h"

json_t *warnings_describe(const struct snapshot *snapshot);
/* Whether the flow table has had no room for a flow within the last minute. */
bool warnings_have_refusals(const struct snapshot *snapshot);
/* The seconds since each drop or event that tells of trouble, if that was within five minutes. */
json_t *recent_describe(const struct snapshot *snapshot);
/* "ok", "failing" or "flood". */
const char *handshakes_state(const struct snapshot *snapshot, const char *service);
