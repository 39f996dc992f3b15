/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What `status` says about sync, and about a failover without it. */
#pragma once

#include "api/snapshot.h"

/* Both are null, the JSON value, if there is nothing to say. */
json_t *sync_describe(const struct snapshot *snapshot);
json_t *failover_describe(const struct snapshot *snapshot);
/* Under sync, adds to a backend's object what is known of the peers' flows to it. */
void sync_add_to_backend(json_t *object, const struct snapshot *snapshot,
			 const struct applied_backend *backend);
