/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The flow table, from user space. */
#pragma once

#include "dataplane/ids/flow_counts.h"
#include "dataplane/program.h"
#include "util/thread.h"

/*
 * Clears entries that have expired, that a service no longer tracks, and those of retired backends,
 * whose ids it then frees. It also settles moves (dataplane/exceptions.h), for which it takes the
 * lock briefly.
 */
int flows_sweep(const struct program *program, struct fair_lock *writing,
		struct flow_counts *flow_counts, struct error *err);
bool flow_table_is_empty(const struct flow_table *table);
/* A flow's entry, or 0. */
uint64_t flows_find(const struct program *program, const struct hb_tuple *tuple);
/* Whether it has one that is known only from a peer. */
bool flows_find_foreign(const struct program *program, const struct hb_tuple *tuple);
