/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps the next hops of multipath routes in `hb_forks`. */
#pragma once

#include "dataplane/plan.h"

/*
 * Gives each path's fork an entry that has its content, and writes only entries that no live path
 * names. A path whose fork finds no room keeps to one next hop.
 */
void ecmp_groups_assign(struct hb_ecmp_group *ecmp_groups, const struct hb_backend *backends,
			struct plan *plan);
