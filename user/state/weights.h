/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Who gets new flows and who keeps old ones: health, backups, shortage, relief and slow start. */
#pragma once

#include "dataplane/plan.h"
#include "state/model.h"

/* Sets the members' weights and what they keep, and `shortage`. Their paths must be set. */
void selection_apply(struct plan_service *planned, const struct service *service,
		     const struct pool *pool);
/* After that, under second chance: says who is a hop. */
void selection_rank(struct plan_service *planned, const struct service *service,
		    const struct pool *pool);
