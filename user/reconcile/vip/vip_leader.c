// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/vip/vip_leader.h"

#include <stdlib.h>

struct nat_vips {
	struct hb_addr *items;
	size_t count;
};

static struct nat_vips nat_vips_list(const struct config *config)
{
	struct nat_vips vips = { 0 };

	array_for_each(service, &config->services)
		for (size_t i = 0; service->forward == HB_FORWARD_NAT && i < service->vips.count;
		     i++)
			*array_push(&vips) = service->vips.items[i];
	addrs_sort_unique(&vips);
	return vips;
}

/* The first that is not withdrawn, or else the first. */
struct vip_link *vip_leader_find(const struct net_snapshot *net, const struct config *config)
{
	struct nat_vips vips =
		net->shared_sources.count ? nat_vips_list(config) : (struct nat_vips){ 0 };
	struct vip_link *leader = NULL;

	array_for_each(vip, &net->vip_links)
		if (addrs_search(&vips, &vip->address) && (!leader || (vip->role && !leader->role)))
			leader = vip;
	free(vips.items);
	return leader;
}

void vip_leader_hold_followers(const struct net_snapshot *net, const struct config *config,
			       const struct vip_link *leader)
{
	struct nat_vips vips = nat_vips_list(config);

	array_for_each(vip, &net->vip_links) {
		if (vip == leader || vip->role != VIP_ROLE_CANDIDATE ||
		    !(addrs_search(&vips, &vip->address) ||
		      array_has(&net->shared_sources, &vip->address)))
			continue;
		vip->role = VIP_ROLE_NONE;
		vip->follows = leader->role;
	}
	free(vips.items);
}
