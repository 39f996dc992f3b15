/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which probes check a backend of a service, and the addresses that their sockets use. */
#pragma once

#include "health/checker.h"
#include "reconcile/net_snapshot.h"

#define PROBES_PER_BACKEND 2

struct probe_targets {
	struct probe_target targets[PROBES_PER_BACKEND]; /* without their path and obstacle */
	/* By which each socket's packets leave; 0 if direct. */
	uint32_t ifindexes[PROBES_PER_BACKEND];
	size_t count;
	enum hb_family unreachable; /* of VIPs that this host cannot send to, or 0 */
};

struct probe_targets probe_targets_find(const struct net_snapshot *net, const struct config *config,
					const struct service *service,
					const struct hb_backend_key *backend);
