/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps a route in `announce.table` for each VIP that this balancer is ready to serve. */
#pragma once

#include "reconcile/applied_state.h"

/* After a commit. It sets `applied->readiness`. The other two may be null, as in struct pass. */
void announce_sync(struct netlink *netlink, struct applied_state *applied,
		   const struct config *previous, const struct applied_state *published);
/* Before detaching. */
void announce_withdraw_all(struct netlink *netlink, const struct config *config);
