/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Puts a peer's flow into the flow table, unless this balancer knows better. */
#pragma once

#include "dataplane/program.h"
#include "dataplane/sync/provenance.h"

/* `entry` is in this balancer's terms, with HB_FLOW_EXCEPTION if the table here may disagree. */
enum import_result flow_import(const struct program *program, uint64_t hash, __u64 entry,
			       struct provenance from, uint32_t now);
/* For a flow that its origin has no more. */
void flow_withdraw(const struct program *program, uint64_t hash, struct provenance from);
/* For one that the sender takes for this balancer's. Records that cross leave it to nobody. */
void flow_reclaim(const struct program *program, uint64_t hash, uint16_t sender);
/* Begins to fetch what that will read. */
void flow_prefetch(const struct program *program, uint64_t hash);
