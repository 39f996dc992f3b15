/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the host's network looks like, as far as a model depends on it. */
#pragma once

#include "net/nexthop.h"
#include "net/pmtu.h"
#include "state/model.h"

struct survey {
	struct links links;
	struct addresses addresses;
	struct hops backends;
	struct hops ways; /* to the backends whose route has several next hops */
	struct hops vips;
	struct hops on_link; /* VIPs to answer ARP for; `confirmed` if another host does */
	struct hearsays hearsays;
	int64_t disputed_ms; /* since when a newcomer has answered for such a VIP too, or 0 */
	ARRAY(uint32_t) dead_ends; /* devices that native XDP cannot send by */
	/* One for each family, for checks of a VIP in the other than its backend's. */
	struct hops decoys;
};

/* Waits briefly for the next hops that `previous` lacks, so that a new backend loses no packet. */
int survey_take(struct survey *survey, struct netlink *netlink, const struct model *model,
		const struct survey *previous, bool same_routes, struct error *err);
void survey_free(struct survey *survey);

bool survey_has_address(const struct survey *survey, const struct hb_addr *wanted);
/* The hop to a backend: the kernel's choice, or another of its route's if only that answers. */
const struct hop *survey_hop(const struct survey *survey, const struct hb_addr *backend);
/* The outer source for packets to that hop; family 0 if there is none. */
struct hb_addr survey_source(const struct config *config, const struct hop *hop);
/*
 * Finds a VIP of the service that this host sends from. Those that `tolerated`, an earlier form of
 * the service, already had are passed over.
 */
int survey_check_vips(const struct survey *survey, const struct config *config,
		      const struct service *service, const struct service *tolerated,
		      struct error *err);
