/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Says in words how `which` came to its answer. */
#pragma once

#include "api/explain_policies.h"
#include "reconcile/applied_state.h"

/* A line for each step. `name` is that of one of the applied services. */
json_t *explain_choice(const struct applied_state *applied, const char *name, bool tcp,
		       uint16_t vip_port, const struct flow_choice *choice,
		       const struct ruling *ruling);
