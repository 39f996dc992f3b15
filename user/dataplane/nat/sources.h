/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the program knows of NAT beside sessions and paths: struct hb_nat. */
#pragma once

#include "dataplane/plan.h"
#include "dataplane/program.h"

/* Gives each source of the plan's paths the id that it has, or a free one. */
int nat_sources_assign(const struct program *program, struct plan *plan, struct error *err);
/* The id for a peer's session that is about to be put in, or 0 if there is none left. */
uint32_t nat_source_borrow(const struct program *program, const struct hb_addr *address);
/* For a program without sessions. It has had no sweep to free the sources of earlier ones. */
void nat_sources_forget(const struct program *program);
/* Whether a path or a session had it at the last sweep. `program` may be null. */
bool nat_source_is_named(const struct program *program, const struct hb_addr *address);
/*
 * `named` has those that sessions name. Those of paths are added to it. The same walk brings up to
 * date which addresses replies may come from.
 */
void nat_sources_free_unnamed(const struct program *program, bool *named);
/* Those addresses, and what the plan says of the host. Its backends must have been published. */
void nat_publish(const struct program *program, const struct plan *plan);

/* How many source ports the backend has; 0 if it is sent the clients' addresses. */
uint32_t plan_backend_ports(const struct plan *plan, const struct plan_backend *backend);
