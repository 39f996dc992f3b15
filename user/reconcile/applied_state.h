/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a pass published, and what it found wrong. */
#pragma once

#include "reconcile/interfaces.h"
#include "reconcile/readiness.h"

/* It never changes once the pass has ended. */
struct applied_state {
	struct net_snapshot net;
	struct plan plan;
	struct interface_list interfaces;
	struct readiness readiness;
	json_t *egress; /* the names of the links that have the program for exits */
	bool checking; /* health checks can run */
	/* Lines as keys; true for those that no interface or backend shows itself. */
	json_t *problems;
};

void applied_free(struct applied_state *applied);
/* Takes over `line`. */
void applied_add_problem(struct applied_state *applied, bool general, char *line);
void applied_find_problems(struct applied_state *applied, const struct config *config);
/* A missing file is let pass if `tolerated`, an earlier form of the service, has the same check. */
int service_check_ca_file(const struct service *service, const struct service *tolerated,
			  struct error *err);
