/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A handshake's replies must come to the balancer that has seen its SYN. So where peers share a
 * `nat.source`, one on-link VIP of a `nat` service leads, and the other such VIPs and the shared
 * sources go to whoever answers for it.
 */
#pragma once

#include "reconcile/net_snapshot.h"

/* Null if there is none. */
struct vip_link *vip_leader_find(const struct net_snapshot *net, const struct config *config);
/* For a balancer that does not answer for the leader: takes the others' roles away. */
void vip_leader_hold_followers(const struct net_snapshot *net, const struct config *config,
			       const struct vip_link *leader);
