/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Who gets new flows and who keeps old ones: health, backups, shortage, relief and slow start. */
#pragma once

#include "dataplane/plan.h"
#include "state/model.h"

/* Sets the backends' weights and what they keep, and `shortage`. Their paths must be set. */
void weights_assign(struct plan_service *planned, const struct service *service,
		    const struct pool *pool);
/* After that, under second chance: says who is a hop. */
void weights_rank_hops(struct plan_service *planned, const struct service *service,
		       const struct pool *pool);
