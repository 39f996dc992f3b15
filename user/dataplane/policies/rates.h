/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Clients' debts under `rate_limit`, as the daemon reads and writes them (policy/rate.h). */
#pragma once

#include "dataplane/program.h"
#include "policy/rate.h"

/* Times are the entries'. The program must have the table. */
uint64_t rate_debt(const struct program *program, uint64_t hash, uint64_t now);
/* For what a peer has let through: adds `spent` to the debt, and makes it at least `debt`. */
void rate_import(const struct program *program, uint64_t hash, uint64_t spent, uint64_t debt,
		 uint64_t now);
/* Clears some entries that are paid off, since their clock wraps after 48 days. */
void rates_sweep(const struct program *program);
