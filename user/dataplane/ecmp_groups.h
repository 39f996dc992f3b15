/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps the next hops of multipath routes in `hb_ecmp_groups`. */
#pragma once

#include "dataplane/plan.h"
#include "dataplane/program.h"

/*
 * Gives each path's group an entry that has its content, and writes only entries that no live path
 * names. A path whose group finds no room keeps to one next hop.
 */
void ecmp_groups_assign(const struct program *program, struct plan *plan);
