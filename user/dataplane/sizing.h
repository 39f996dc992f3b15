/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which flow table and sessions a plan needs, and when the program can have them. `now` may be
 * null. */
#pragma once

#include "dataplane/plan.h"
#include "dataplane/program.h"

/* Loads the spare, unless the program has what the plan needs, or all that it can have yet. */
int sizing_fit_program(struct program **spare, const struct program *now, const struct plan *plan,
		       struct error *err);

/* What a flow table for the plan would take beside the present one, and a table of sessions. */
uint64_t sizing_flow_bytes(const struct program *now, const struct plan *plan);
uint64_t sizing_session_bytes(const struct program *now, const struct plan *plan);
/* Whether a table stays other than the plan's, until flows have left an earlier one. */
bool sizing_defers_resize(const struct program *now, const struct plan *plan);
bool sizing_defers_session_resize(const struct program *now, const struct plan *plan);
/* What the plan would newly take for that table. */
uint64_t sizing_policy_bytes(const struct program *now, const struct plan *plan,
			     enum hb_policy_table table);
