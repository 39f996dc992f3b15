// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/nat/gateways.h"

#include <string.h>

#include "dataplane/nat/sessions.h"

void gateways_follow(const struct program *program, const struct net_snapshot *before,
		     const struct net_snapshot *net)
{
	array_for_each(gateway, &net->gateways) {
		const struct nexthop *old = nexthops_find(&before->gateways, &gateway->destination);

		if (old && old->resolved && gateway->resolved && old->ifindex == gateway->ifindex &&
		    memcmp(old->mac, gateway->mac, ETH_ALEN) != 0)
			sessions_redirect(program, gateway->destination.family, old->mac,
					  gateway->mac);
	}
}
