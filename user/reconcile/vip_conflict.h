/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which VIPs are on a link of the balancer's, and whether another host answers ARP for them. */
#pragma once

#include "reconcile/net_snapshot.h"

/* Fills `net->on_link`. It waits a moment for answers about VIPs that `previous` lacks. */
int vip_conflicts_find(struct net_snapshot *net, struct netlink *netlink,
		       const struct config *config, const struct net_snapshot *previous,
		       struct error *err);
/* Asks again: for a bounded number in each call, taking turns by `round`. */
void vip_conflicts_ask(const struct net_snapshot *net, struct netlink *netlink, size_t round);
