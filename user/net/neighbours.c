// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "net/neighbours.h"

#include <errno.h>
#include <linux/neighbour.h>
#include <stdlib.h>
#include <string.h>

#define CONFIRMED_AT_ONCE 256
#define NUD_KNOWN (NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE)

struct neighbour {
	struct hb_addr addr;
	uint32_t ifindex;
	uint16_t state;
	bool foreign; /* another program maintains it, and a request from here would take it over */
	bool wanted;
	uint8_t mac[ETH_ALEN];
};

struct neighbours {
	struct neighbour *items;
	size_t count;
};

static int neighbour_order(const void *left, const void *right)
{
	return addr_order(left, right)
		       ?: (int)(((const struct neighbour *)left)->ifindex -
				((const struct neighbour *)right)->ifindex);
}

static void neighbour_read(const struct nlmsghdr *message, void *context)
{
	const struct ndmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *attributes[NDA_MAX + 1];
	struct neighbour *neighbour;

	netlink_attributes(message, sizeof(*header), attributes, NDA_MAX);
	if (!attributes[NDA_DST] ||
	    (header->ndm_family != AF_INET && header->ndm_family != AF_INET6))
		return;
	neighbour = array_push((struct neighbours *)context);
	neighbour->addr =
		addr_from_bytes(header->ndm_family, mnl_attr_get_payload(attributes[NDA_DST]));
	neighbour->ifindex = header->ndm_ifindex;
	neighbour->state = header->ndm_state;
	neighbour->foreign = header->ndm_state & (NUD_PERMANENT | NUD_NOARP) ||
			     header->ndm_flags & NTF_EXT_LEARNED ||
			     netlink_u32(attributes[NDA_FLAGS_EXT]);
	if (attributes[NDA_LLADDR] && mnl_attr_get_payload_len(attributes[NDA_LLADDR]) == ETH_ALEN)
		memcpy(neighbour->mac, mnl_attr_get_payload(attributes[NDA_LLADDR]), ETH_ALEN);
	else
		neighbour->state &= ~NUD_KNOWN;
}

static int neighbours_read(struct netlink *netlink, struct neighbours *known, struct error *err)
{
	netlink_begin(netlink, RTM_GETNEIGH, NLM_F_DUMP, sizeof(struct ndmsg));
	if (netlink_finish(netlink, neighbour_read, known) && errno != EAGAIN) {
		free(known->items);
		return error_set(err, "cannot list the neighbours: %m");
	}
	array_sort(known, neighbour_order);
	return 0;
}

static struct neighbour *neighbours_find(const struct neighbours *known, const struct hop *hop)
{
	struct neighbour key = { .addr = hop->via, .ifindex = hop->ifindex };

	return array_search(known, &key, neighbour_order);
}

/* A failure shows as a hop that stays unresolved. */
static void neighbour_request(struct netlink *netlink, const struct hb_addr *addr, uint32_t ifindex,
			      uint16_t state)
{
	struct nlmsghdr *message = netlink_begin(netlink, RTM_NEWNEIGH, state ? 0 : NLM_F_CREATE,
						 sizeof(struct ndmsg));

	*(struct ndmsg *)mnl_nlmsg_get_payload(message) =
		(struct ndmsg){ .ndm_family = addr_af(addr),
				.ndm_ifindex = (int)ifindex,
				.ndm_state = state,
				.ndm_flags = state ? 0 : NTF_USE };
	mnl_attr_put(message, NDA_DST, addr_size(addr), addr->word);
	netlink_finish(netlink, NULL, NULL);
}

static int neighbours_fill(struct netlink *netlink, struct hops *hops, bool ask, struct error *err)
{
	static const struct neighbour unknown;
	struct neighbours known = { 0 };

	if (!hops->count)
		return 0;
	if (neighbours_read(netlink, &known, err))
		return -1;
	array_for_each(hop, hops) {
		const struct neighbour *neighbour = neighbours_find(&known, hop) ?: &unknown;

		if (hop->error || hop->local)
			continue;
		hop->resolved = neighbour->state & NUD_KNOWN;
		hop->confirmed = neighbour->state & (NUD_REACHABLE | NUD_PERMANENT);
		hop->foreign = neighbour->foreign;
		if (hop->resolved)
			memcpy(hop->mac, neighbour->mac, ETH_ALEN);
		else if (ask && !(neighbour->state & NUD_INCOMPLETE))
			neighbour_ask(netlink, hop);
	}
	free(known.items);
	return 0;
}

int neighbours_resolve(struct netlink *netlink, struct hops *hops, struct error *err)
{
	return neighbours_fill(netlink, hops, true, err);
}

int neighbours_look(struct netlink *netlink, struct hops *hops, struct error *err)
{
	return neighbours_fill(netlink, hops, false, err);
}

void neighbour_ask(struct netlink *netlink, const struct hop *hop)
{
	if (!hop->foreign)
		neighbour_request(netlink, &hop->via, hop->ifindex,
				  hop->resolved ? NUD_PROBE : NUD_NONE);
}

int neighbours_confirm(struct netlink *netlink, const struct hops *hops, size_t round,
		       struct error *err)
{
	struct neighbours known = { 0 };
	size_t wanted = 0;
	size_t turns;

	if (neighbours_read(netlink, &known, err))
		return -1;
	array_for_each(hop, hops) {
		struct neighbour *neighbour = neighbours_find(&known, hop);

		if (neighbour && !neighbour->wanted && !neighbour->foreign) {
			neighbour->wanted = true;
			wanted++;
		}
	}
	turns = wanted / CONFIRMED_AT_ONCE + 1;
	array_for_each(neighbour, &known)
		if (neighbour->wanted && round++ % turns == 0 &&
		    neighbour->state & (NUD_REACHABLE | NUD_STALE | NUD_DELAY))
			neighbour_request(netlink, &neighbour->addr, neighbour->ifindex, NUD_PROBE);
	free(known.items);
	return 0;
}
