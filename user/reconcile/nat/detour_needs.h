/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which devices the detour (include/detour.h) must serve. */
#pragma once

#include "dataplane/tc/detour_devices.h"
#include "reconcile/applied_state.h"

/* Empty if the plan needs no detour. The caller frees `items`. */
struct detour_devices detour_needs(const struct applied_state *applied);
/* Whether they have a device or a filter that `before` did not need. */
bool detour_needs_exceed(const struct detour_devices *needs, const struct applied_state *before);
