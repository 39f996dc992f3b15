/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the host's network looks like, as far as a model depends on it. */
#pragma once

#include "net/nexthop.h"
#include "net/pmtu.h"
#include "reconcile/vip/vip_link.h"
#include "state/model.h"
#include "sync/setup.h"
#include "util/port_set.h"

struct net_snapshot {
	struct links links;
	struct addresses addresses;
	struct route_policy policy;
	struct nexthops backends;
	struct nexthops multipath; /* to the backends whose route has several next hops */
	struct nexthops vips; /* and those of `lacked_sources` */
	/* What NAT sends from and the host lacks. The caller gives those that sessions keep. */
	ARRAY(struct hb_addr) lacked_sources;
	struct port_range local_ports; /* that NAT must leave to the host; see port_reservation.h */
	struct vip_links vip_links;
	struct pmtus pmtus;
	ARRAY(uint32_t) dead_ends; /* devices that native XDP cannot send by */
	/* One for each family, for checks and for NAT to this host across families. */
	struct nexthops dummy_dsts;
	struct nexthops gateways; /* those with a gateway, and its last known MAC; only under NAT */
	struct nexthops peers; /* all that `sync` lists */
	/* The rest is from sync_setup.h. */
	struct sync_setup sync;
	ARRAY(struct hb_addr) shared_sources; /* of `nat.source`, those that a peer has too */
	bool fetching; /* as in struct sync_status */
};

/* Waits briefly for the next hops that `previous` lacks, so that a new backend loses no packet. */
int net_snapshot_take(struct net_snapshot *net, struct netlink *netlink, const struct model *model,
		      const struct net_snapshot *previous, bool same_routes, struct error *err);
void net_snapshot_free(struct net_snapshot *net);

bool net_snapshot_has_address(const struct net_snapshot *net, const struct hb_addr *wanted);
/*
 * The next hop to a backend: the kernel's choice, or another of its route's if only that answers.
 */
const struct nexthop *net_snapshot_nexthop(const struct net_snapshot *net,
					   const struct hb_addr *backend);
/* The outer source for packets by that next hop; family 0 if there is none. */
struct hb_addr net_snapshot_source(const struct config *config, const struct nexthop *nexthop);
/*
 * Finds a VIP of the service that this host sends from, and could not share. Those that
 * `tolerated`, an earlier form of the service, already had are passed over.
 */
int net_snapshot_check_vips(const struct net_snapshot *net, const struct config *config,
			    const struct service *service, const struct service *tolerated,
			    struct error *err);
