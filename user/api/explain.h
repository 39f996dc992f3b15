/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Says in words how `which` came to its answer. */
#pragma once

#include "daemon/daemon.h"
#include "dataplane/inspect.h"

/* A line for each step. `index` is the service's, in the model and the plan. */
json_t *explain_choice(const struct daemon *daemon, size_t index, bool tcp,
		       const struct flow_choice *choice);
