/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a pass published, and what it found wrong. */
#pragma once

#include "reconcile/interfaces.h"
#include "reconcile/readiness.h"

/* It never changes once the pass has ended. */
struct report {
	struct survey survey;
	struct plan plan;
	struct interface_list interfaces;
	struct readiness readiness;
	json_t *exits; /* the names of the links that have the program for exits */
	bool checking; /* health checks can run */
	/* Lines as keys; true for those that no interface or backend shows itself. */
	json_t *problems;
};

void report_free(struct report *report);
/* Takes over `line`. */
void report_add_problem(struct report *report, bool general, char *line);
void report_find_problems(struct report *report, const struct config *config);
/* A missing file is let pass if `tolerated`, an earlier form of the service, has the same check. */
int service_check_ca_file(const struct service *service, const struct service *tolerated,
			  struct error *err);
