/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Readies the links that packets leave by; see attach_egress(). */
#pragma once

#include "dataplane/xdp/iface_lock.h"
#include "dataplane/plan.h"
#include "reconcile/net_snapshot.h"

struct egress_links {
	uint32_t *items; /* ifindexes */
	size_t count;
};

/* Whether it is a listed interface, or the device below one that is a VLAN. */
bool egress_is_listed(const struct net_snapshot *net, const struct config *config,
		      const struct link *link);
/* At start: takes on those of an earlier daemon, unless another daemon runs and may need them. */
void egress_adopt(struct egress_links *egress, const struct links *links,
		  const struct iface_locks *locks);
/* Before planning. It notes the links that cannot be readied in `net->dead_ends`. */
void egress_open(struct egress_links *egress, struct net_snapshot *net, const struct config *config,
		 const struct plan *plan);
/* After publishing. Without `wanted`, it lets go of them all. It gives the names of those left. */
json_t *egress_close_unused(struct egress_links *egress, struct net_snapshot *net,
			    const struct config *config, const struct plan *plan, bool wanted);
