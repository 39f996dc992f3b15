/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a pass has put into effect, and what it found wrong. */
#pragma once

#include "reconcile/applied_service.h"
#include "reconcile/interfaces.h"
#include "reconcile/readiness.h"

/*
 * A shared object (util/shared.h), made by a pass. A failover derives one that has its own model,
 * plan of services, readiness and problems, and the rest in common with that pass's.
 */
struct applied_state {
	const struct applied_state *base; /* that pass's, or null in itself */
	uint64_t serial; /* of the pass */
	const struct model *model;
	struct net_snapshot net;
	struct plan plan;
	struct applied_services services;
	struct interface_list interfaces;
	struct readiness readiness;
	json_t *egress; /* the names of the links that have the program that passes everything */
	json_t *offloads; /* by device: the names of those that the daemon has turned off */
	/* Lines as keys; true for those that no interface or backend shows itself. */
	json_t *problems;
};

/* It holds a reference to the model. */
struct applied_state *applied_new(const struct model *model);
/* `model` is a copy of `from`'s. The services, readiness and problems are left to the caller. */
struct applied_state *applied_derive(const struct applied_state *from, const struct model *model);
bool applied_is_attached(const struct applied_state *applied);
/* Whether some interface has the program and a carrier. */
bool applied_is_linked(const struct applied_state *applied);
/* Takes over `line`. */
void applied_add_problem(struct applied_state *applied, bool general, char *line);
/* `stuck` are those that could not be turned off. */
void applied_note_offloads(struct applied_state *applied, const struct program *program,
			   const struct device_offloads_list *stuck);
void applied_find_problems(struct applied_state *applied);
/* After a change of nothing but health in one service. */
void applied_revise_problems(struct applied_state *applied, const struct applied_service *before,
			     const struct applied_service *service);
