/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a dry run tells: which slots a change would move, and which open flows it would break. */
#pragma once

#include "dataplane/dataplane.h"
#include "reconcile/applied_state.h"

/*
 * {"moves": [{"service", "moved"}], "breaks": [{"service", "flows", "at_most", "reason"}]}, or
 * null. It sweeps the flow table.
 */
json_t *forecast_make(struct dataplane *dataplane, const struct applied_state *published,
		      const struct model *model, const struct plan *plan, struct error *err);
