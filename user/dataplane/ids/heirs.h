/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * When services are split or merged, an entry's backend id no longer tells which service its flow
 * has. That id becomes a former one, and the backend of the same key in each successor is its heir.
 * A flow's next packet moves its entry to the heir; until then it counts for all of them.
 */
#pragma once

#include "dataplane/ids/flow_counts.h"
#include "dataplane/plan.h"
#include "dataplane/program.h"

/* Before the heirs' services get the ports. */
int heirs_publish(const struct program *program, const struct plan *plan, struct error *err);
/* After a sweep: adds former ids' flows to their heirs', and ends what is no longer needed. */
void heirs_settle(const struct program *program, struct flow_counts *counts);
/* The id that the backend has in that service, if it is an heir there; or else the same id. */
uint32_t heirs_find(const struct program *program, uint32_t id, uint32_t service);
/* As the program reads an entry for a packet of that service. */
uint64_t heirs_inherit(const struct program *program, uint64_t entry, uint32_t service);
