/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which VIPs are on a link of the balancer's, and whether another host answers ARP for them. */
#pragma once

#include "reconcile/net_snapshot.h"

/* Fills `survey->on_link`. It waits a moment for answers about VIPs that `previous` lacks. */
int rivals_find(struct survey *survey, struct netlink *netlink, const struct config *config,
		const struct survey *previous, struct error *err);
/* Asks again: for a bounded number in each call, taking turns by `round`. */
void rivals_ask(const struct survey *survey, struct netlink *netlink, size_t round);
