// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/vip/vip_leader.h"

#include <stdlib.h>

struct followers {
	struct vip_link **items;
	size_t count;
};

/* The VIPs, and with `sources` the shared sources, the leader included. The caller frees it. */
static struct followers followers_list(const struct net_snapshot *net, const struct config *config,
				       bool sources)
{
	ARRAY(struct hb_addr) vips = { 0 };
	struct followers followers = { 0 };

	array_for_each(service, &config->services)
		for (size_t i = 0; service->forward == HB_FORWARD_NAT && i < service->vips.count;
		     i++)
			*array_push(&vips) = service->vips.items[i];
	addrs_sort_unique(&vips);
	array_for_each(vip, &net->vip_links)
		if (addrs_search(&vips, &vip->address) ||
		    (sources && array_has(&net->shared_sources, &vip->address)))
			*array_push(&followers) = vip;
	free(vips.items);
	return followers;
}

struct vip_link *vip_leader_find(const struct net_snapshot *net)
{
	array_for_each(vip, &net->vip_links)
		if (array_has(&net->shared_sources, &vip->address))
			return vip;
	return NULL;
}

void vip_leader_brief(struct vip_link *leader, const struct net_snapshot *net,
		      const struct config *config)
{
	struct followers followers = followers_list(net, config, false);

	leader->cut_off = followers.count;
	array_for_each(vip, &followers) {
		leader->cut_off &= (*vip)->cut_off || !(*vip)->role;
		/* Even while it is withdrawn, since the VIP's packets come here all the same. */
		if ((*vip)->role == VIP_ROLE_HOST && leader->role != VIP_ROLE_HOST)
			leader->role = VIP_ROLE_FIRM;
	}
	free(followers.items);
}

void vip_leader_hold_followers(const struct net_snapshot *net, const struct config *config,
			       const struct vip_link *leader)
{
	struct followers followers = followers_list(net, config, true);

	array_for_each(vip, &followers) {
		if (*vip == leader || (*vip)->role != VIP_ROLE_CANDIDATE)
			continue;
		(*vip)->role = VIP_ROLE_NONE;
		(*vip)->follows = true;
	}
	free(followers.items);
}

const struct vip_link *vip_leader_find_answered(const struct net_snapshot *net,
						const struct config *config)
{
	struct followers followers = followers_list(net, config, false);
	const struct vip_link *answered = NULL;

	array_for_each(vip, &followers)
		if (!answered && (*vip)->role && (*vip)->verdict.answers)
			answered = *vip;
	free(followers.items);
	return answered;
}
