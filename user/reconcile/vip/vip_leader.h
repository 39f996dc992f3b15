/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A handshake's replies must come to the balancer that has seen its SYN. So where peers share an
 * on-link `nat.source`, that leads: the VIPs of `nat` services and the other shared sources go to
 * whoever answers for it. Unlike a VIP, it does not come and go with services.
 */
#pragma once

#include "reconcile/net_snapshot.h"

/* Null if there is none. */
struct vip_link *vip_leader_find(const struct net_snapshot *net);
/* Has it stand for its followers: firm where the host has one, and cut off where all are. */
void vip_leader_brief(struct vip_link *leader, const struct net_snapshot *net,
		      const struct config *config);
/* For when a fellow has the leader: takes the followers' roles away. */
void vip_leader_hold_followers(const struct net_snapshot *net, const struct config *config,
			       const struct vip_link *leader);
/* A VIP that should follow it, and that this balancer answers for; or null. */
const struct vip_link *vip_leader_find_answered(const struct net_snapshot *net,
						const struct config *config);

static inline bool vip_leader_is_elsewhere(const struct vip_link *leader)
{
	return !leader->verdict.answers && leader->verdict.rival == RIVAL_FELLOW;
}
