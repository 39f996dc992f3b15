// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/vip_conflict.h"

#include <string.h>

#include "net/neighbours.h"
#include "util/clock.h"

/* Each question holds a place in the kernel's neighbour table for some seconds. */
#define ASKED_AT_ONCE 64
#define ANSWER_WAIT_MS 200
/* Long enough for the other host to have been asked again. */
#define DISPUTE_MS 7000

/* A VIP on lo has a local route, yet the host keeps quiet about it: it is a backend as well. */
static bool vip_is_on_link(const struct net_snapshot *net, const struct nexthop *vip,
			   const struct link *link)
{
	bool within = false;

	if (!vip->local)
		return !vip->error && !vip->routed && vip->ifindex == link->ifindex;
	array_for_each(address, &net->addresses) {
		if (address->ifindex != LOOPBACK_IFINDEX &&
		    addr_equal(&address->addr, &vip->destination))
			return false;
		within |= address->ifindex == link->ifindex &&
			  addr_in_prefix(&vip->destination, &address->addr, address->prefix_length);
	}
	return within;
}

static void on_link_list(struct net_snapshot *net, const struct config *config)
{
	array_for_each(name, &config->interfaces) {
		const struct link *link = links_find(&net->links, name->text);

		array_for_each(vip, &net->vips)
			if (link && vip_is_on_link(net, vip, link))
				*array_push(&net->on_link) =
					(struct nexthop){ vip->destination, .via = vip->destination,
							  .ifindex = link->ifindex };
	}
	addr_sort_unique(&net->on_link, destination);
}

/*
 * Another host counts as answering until the kernel has given up on it. Two balancers that both
 * answer must not both fall silent, so the one with the lower MAC waits to see whether the other
 * does.
 */
static void vip_conflicts_judge(struct net_snapshot *net, const struct net_snapshot *previous)
{
	array_for_each(vip, &net->on_link) {
		const struct nexthop *earlier =
			nexthops_find(&previous->on_link, &vip->destination);
		const struct link *link = links_find_index(&net->links, vip->ifindex);

		if (!earlier || !vip->resolved)
			continue;
		if (earlier->confirmed) {
			vip->confirmed = true;
		} else if (memcmp(link->mac, vip->mac, ETH_ALEN) < 0) {
			net->disputed_ms = previous->disputed_ms ?: clock_ms();
			vip->confirmed &= clock_ms() - net->disputed_ms > DISPUTE_MS;
		}
	}
}

int vip_conflicts_find(struct net_snapshot *net, struct netlink *netlink,
		       const struct config *config, const struct net_snapshot *previous,
		       struct error *err)
{
	size_t asked = 0;

	if (config->answer_arp != ARP_OFF)
		on_link_list(net, config);
	if (config->answer_arp != ARP_AUTO)
		return 0;
	if (neighbours_look(netlink, &net->on_link, err))
		return -1;
	array_for_each(vip, &net->on_link)
		if (!nexthops_find(&previous->on_link, &vip->destination) &&
		    asked++ < ASKED_AT_ONCE)
			neighbour_ask(netlink, vip);
	if (asked) {
		clock_sleep_ms(ANSWER_WAIT_MS);
		if (neighbours_look(netlink, &net->on_link, err))
			return -1;
	}
	vip_conflicts_judge(net, previous);
	return 0;
}

void vip_conflicts_ask(const struct net_snapshot *net, struct netlink *netlink, size_t round)
{
	size_t turns = net->on_link.count / ASKED_AT_ONCE + 1;

	array_for_each(vip, &net->on_link)
		if (round++ % turns == 0)
			neighbour_ask(netlink, vip);
}
