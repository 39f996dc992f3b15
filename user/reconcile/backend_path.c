// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/backend_path.h"

#include <netinet/ip.h>
#include <string.h>
#include <sys/param.h>

#include "reconcile/nat/nat_path.h"

#define VLAN_TAG_SIZE 4

static const char *local_path_error(const struct net_snapshot *net, const struct service *service)
{
	if (service->second_chance)
		return "it is this host, which gets its packets without hops; remove it, or turn "
		       "second_chance off";
	array_for_each(vip, &service->vips)
		if (!nexthops_find(&net->vips, vip)->local)
			return "it is this host, which lacks a VIP of the service; run \"halbach "
			       "receiver add\" here";
	return NULL;
}

static const char *link_path_error(const struct net_snapshot *net, const struct service *service,
				   const struct nexthop *nexthop)
{
	const struct link *link = links_find_index(&net->links, nexthop->ifindex);
	const struct link *base = links_base(&net->links, link, NULL);

	if (nexthop->error || !base)
		return "this host has no route to it";
	if (!link->ethernet)
		return "its route leaves by an interface that is not Ethernet";
	if (array_has(&net->dead_ends, &base->ifindex) && !hb_forward_is_nat(service->forward))
		return "its route leaves by an interface without native XDP; set xdp.mode to "
		       "generic";
	return NULL;
}

static const char *route_path_error(const struct net_snapshot *net, const struct config *config,
				    const struct service *service, const struct nexthop *nexthop)
{
	const char *path_error = nexthop->local ? NULL : link_path_error(net, service, nexthop);

	if (path_error)
		return path_error;
	if (hb_forward_is_nat(service->forward))
		return nat_path_error(net, config, service, nexthop);
	if (nexthop->local)
		return local_path_error(net, service);
	if (service->forward == HB_FORWARD_L2)
		return nexthop->routed
			       ? "it is behind a gateway, and l2 needs it on-link; set forward "
				 "to gue"
			       : NULL;
	return net_snapshot_source(config, nexthop).family
		       ? NULL
		       : "this host has no address of its family to send from";
}

const char *backend_path_error(const struct net_snapshot *net, const struct config *config,
			       const struct service *service, const struct hb_addr *backend)
{
	const struct nexthop *nexthop = net_snapshot_nexthop(net, backend);
	const char *path_error = route_path_error(net, config, service, nexthop);

	if (!path_error && hb_forward_is_nat(service->forward))
		path_error = nat_ports_error(net, config, service, nexthop);
	if (path_error || nexthop->resolved || nexthop->local)
		return path_error;
	return nexthop->routed ? "its next hop is unresolved: the gateway does not answer"
			       : "its next hop is unresolved: it does not answer ARP or neighbour "
				 "solicitation";
}

/* A device takes one tag beyond its MTU, so a second must fit within that. */
static uint32_t link_mtu(const struct net_snapshot *net, const struct link *link)
{
	uint32_t tags;
	const struct link *base = links_base(&net->links, link, &tags);

	return MIN(link->mtu, base->mtu - (tags >> 16 ? VLAN_TAG_SIZE : 0));
}

static void ecmp_group_share_out(struct hb_ecmp_group *ecmp_group, const uint32_t *weights,
				 uint32_t total)
{
	uint32_t reach = weights[0];
	uint8_t branch = 0;

	for (size_t i = 0; i < ARRAY_SIZE(ecmp_group->choices); i++) {
		while (i * total >= reach * ARRAY_SIZE(ecmp_group->choices))
			reach += weights[++branch];
		ecmp_group->choices[i] = branch;
	}
}

/* Spreads flows over those next hops of a multipath route that answer. */
static void path_add_ecmp_group(struct plan_path *path, struct plan *plan,
				const struct net_snapshot *net, const struct config *config,
				const struct service *service, const struct hb_addr *backend)
{
	struct nexthops branches = nexthops_to(&net->multipath, backend);
	uint32_t weights[HB_ECMP_NEXTHOPS] = { 0 };
	struct hb_ecmp_group ecmp_group = { 0 };
	uint32_t total = 0;
	size_t count = 0;

	array_for_each(nexthop, &branches) {
		const struct link *link = links_find_index(&net->links, nexthop->ifindex);
		struct hb_nexthop *branch = &ecmp_group.nexthops[count];

		if (count == HB_ECMP_NEXTHOPS || !nexthop->resolved ||
		    link_path_error(net, service, nexthop) ||
		    (hb_forward_is_nat(service->forward) && nat_needs_detour(net, config, link)))
			continue;
		branch->ifindex = links_base(&net->links, link, &branch->tags)->ifindex;
		memcpy(branch->macs, nexthop->mac, ETH_ALEN);
		memcpy(branch->macs + ETH_ALEN, link->mac, ETH_ALEN);
		path->mtu = MIN(path->mtu, link_mtu(net, link));
		total += weights[count++] = nexthop->weight;
	}
	if (count < 2)
		return;
	ecmp_group_share_out(&ecmp_group, weights, total);
	if (plan->ecmp_groups.count < HB_ECMP_GROUPS - 1 ||
	    array_has(&plan->ecmp_groups, &ecmp_group))
		path->ecmp_group = array_intern(&plan->ecmp_groups, &ecmp_group) + 1;
}

struct plan_path backend_path_plan(struct plan *plan, const struct net_snapshot *net,
				   const struct config *config, const struct service *service,
				   const struct hb_addr *backend)
{
	const struct pmtu *pmtu = addr_search(&net->pmtus, destination, backend);
	const struct nexthop *nexthop = net_snapshot_nexthop(net, backend);
	const struct link *link = links_find_index(&net->links, nexthop->ifindex);
	struct plan_path path = { 0 };

	if (route_path_error(net, config, service, nexthop))
		return path;
	if (nexthop->local)
		return (struct plan_path){ HB_FORWARD_LOCAL, .mtu = IP_MAXPACKET,
					   .resolved = true };
	path.forward = service->forward;
	path.device = link->ifindex;
	path.ifindex = links_base(&net->links, link, &path.tags)->ifindex;
	path.mtu = MIN(nexthop->mtu ?: UINT32_MAX, link_mtu(net, link));
	if (nexthop->mtu_learnt && nexthop->mtu < link_mtu(net, link)) {
		path.mtu = MAX(path.mtu, PMTU_FLOOR);
		path.flags |= HB_PATH_LEARNT_MTU;
	}
	path.port = service->tunnel_port;
	path.resolved = nexthop->resolved;
	path.source = net_snapshot_source(config, nexthop);
	memcpy(path.own_mac, link->mac, ETH_ALEN);
	memcpy(path.next_mac, nexthop->mac, ETH_ALEN);
	path_add_ecmp_group(&path, plan, net, config, service, backend);
	if (pmtu && pmtu->mtu < path.mtu && hb_forward_is_tunnel(path.forward)) {
		path.mtu = pmtu->mtu;
		path.flags |= HB_PATH_LEARNT_MTU;
	}
	return path;
}

uint32_t client_path_mtu(const struct net_snapshot *net, const struct config *config)
{
	uint32_t mtu = IP_MAXPACKET;

	array_for_each(name, &config->interfaces) {
		const struct link *link = links_find(&net->links, name->text);

		if (links_base(&net->links, link, NULL))
			mtu = MIN(mtu, link_mtu(net, link));
	}
	return mtu;
}

void backend_paths_mark_peers(struct plan_service *service)
{
	bool local = false;

	array_for_each(backend, &service->backends)
		local |= backend->path.forward == HB_FORWARD_LOCAL;
	array_for_each(backend, &service->backends)
		if (local && backend->path.forward == HB_FORWARD_L2)
			backend->path.flags |= HB_PATH_PEERS;
}
