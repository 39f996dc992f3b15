// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/backend_path.h"

#include <netinet/ip.h>
#include <string.h>
#include <sys/param.h>

static const char *local_obstacle(const struct survey *survey, const struct service *service)
{
	if (service->second_chance)
		return "it is this host, which gets its packets without hops; remove it, or turn "
		       "second_chance off";
	array_for_each(vip, &service->vips)
		if (!hops_find(&survey->vips, vip)->local)
			return "it is this host, which lacks a VIP of the service; run \"halbach "
			       "receiver up\" here";
	return NULL;
}

static const char *link_obstacle(const struct survey *survey, const struct hop *hop)
{
	const struct link *link = links_find_index(&survey->links, hop->ifindex);
	const struct link *base = links_base(&survey->links, link, NULL);

	if (hop->error || !base)
		return "this host has no route to it";
	if (!link->ethernet)
		return "its route leaves by an interface that is not Ethernet";
	if (array_has(&survey->dead_ends, &base->ifindex))
		return "its route leaves by an interface without native XDP; set xdp.mode to "
		       "generic";
	return NULL;
}

static const char *route_obstacle(const struct survey *survey, const struct config *config,
				  const struct service *service, const struct hop *hop)
{
	const char *obstacle =
		hop->local ? local_obstacle(survey, service) : link_obstacle(survey, hop);

	if (obstacle || hop->local)
		return obstacle;
	if (service->forward == HB_FORWARD_L2)
		return hop->routed ? "it is behind a gateway, and l2 needs it on-link; set forward "
				     "to gue"
				   : NULL;
	return survey_source(config, hop).family
		       ? NULL
		       : "this host has no address of its family to send from";
}

const char *path_obstacle(const struct survey *survey, const struct config *config,
			  const struct service *service, const struct hb_addr *backend)
{
	const struct hop *hop = survey_hop(survey, backend);
	const char *obstacle = route_obstacle(survey, config, service, hop);

	if (obstacle || hop->resolved || hop->local)
		return obstacle;
	return hop->routed ? "its next hop is unresolved: the gateway does not answer"
			   : "its next hop is unresolved: it does not answer ARP or neighbour "
			     "solicitation";
}

static void fork_share_out(struct hb_fork *fork, const uint32_t *weights, uint32_t total)
{
	uint32_t reach = weights[0];
	uint8_t way = 0;

	for (size_t i = 0; i < ARRAY_SIZE(fork->choices); i++) {
		while (i * total >= reach * ARRAY_SIZE(fork->choices))
			reach += weights[++way];
		fork->choices[i] = way;
	}
}

/* Spreads flows over those next hops of a multipath route that answer. */
static void path_add_fork(struct plan_path *path, struct plan *plan, const struct survey *survey,
			  const struct hb_addr *backend)
{
	struct hops ways = hops_ways_to(&survey->ways, backend);
	uint32_t weights[HB_FORK_WAYS] = { 0 };
	struct hb_fork fork = { 0 };
	uint32_t total = 0;
	size_t count = 0;

	array_for_each(hop, &ways) {
		const struct link *link = links_find_index(&survey->links, hop->ifindex);
		struct hb_way *way = &fork.ways[count];

		if (count == HB_FORK_WAYS || !hop->resolved || link_obstacle(survey, hop))
			continue;
		way->ifindex = links_base(&survey->links, link, &way->tags)->ifindex;
		memcpy(way->macs, hop->mac, ETH_ALEN);
		memcpy(way->macs + ETH_ALEN, link->mac, ETH_ALEN);
		path->mtu = MIN(path->mtu, link->mtu);
		total += weights[count++] = hop->weight;
	}
	if (count < 2)
		return;
	fork_share_out(&fork, weights, total);
	if (plan->forks.count < HB_FORKS - 1 || array_has(&plan->forks, &fork))
		path->fork = array_intern(&plan->forks, &fork) + 1;
}

struct plan_path path_plan(struct plan *plan, const struct survey *survey,
			   const struct config *config, const struct service *service,
			   const struct hb_addr *backend)
{
	const struct hearsay *hearsay = array_search(&survey->hearsays, backend, addr_order);
	const struct hop *hop = survey_hop(survey, backend);
	const struct link *link = links_find_index(&survey->links, hop->ifindex);
	struct plan_path path = { 0 };

	if (route_obstacle(survey, config, service, hop))
		return path;
	if (hop->local)
		return (struct plan_path){ HB_FORWARD_LOCAL, .mtu = IP_MAXPACKET,
					   .resolved = true };
	path.forward = service->forward;
	path.device = link->ifindex;
	path.ifindex = links_base(&survey->links, link, &path.tags)->ifindex;
	path.mtu = hop->mtu ? MIN(hop->mtu, link->mtu) : link->mtu;
	if (hop->mtu_learnt && hop->mtu < link->mtu) {
		path.mtu = MAX(path.mtu, HEARSAY_FLOOR);
		path.flags |= HB_PATH_HEARSAY;
	}
	path.port = service->tunnel_port;
	path.resolved = hop->resolved;
	path.source = survey_source(config, hop);
	memcpy(path.own_mac, link->mac, ETH_ALEN);
	memcpy(path.next_mac, hop->mac, ETH_ALEN);
	path_add_fork(&path, plan, survey, backend);
	if (hearsay && hearsay->mtu < path.mtu && hb_forward_is_tunnel(path.forward)) {
		path.mtu = hearsay->mtu;
		path.flags |= HB_PATH_HEARSAY;
	}
	return path;
}

void paths_mark_peers(struct plan_service *service)
{
	bool local = false;

	array_for_each(member, &service->members)
		local |= member->path.forward == HB_FORWARD_LOCAL;
	array_for_each(member, &service->members)
		if (local && member->path.forward == HB_FORWARD_L2)
			member->path.flags |= HB_PATH_PEERS;
}
