// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/net_snapshot.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "net/neighbours.h"
#include "net/rules.h"
#include "path.h"
#include "util/clock.h"

#define RESOLVE_WAIT_MS 500
/* For one that had answered. Its entry may only have been flushed, but it may also be dead. */
#define RESOLVE_AGAIN_WAIT_MS 30

/* How long their neighbours are given to answer. */
static int nexthops_wait_ms(const struct nexthops *nexthops, const struct net_snapshot *previous)
{
	int wait_ms = 0;

	array_for_each(nexthop, nexthops) {
		const struct nexthop *known;

		if (nexthop->error || nexthop->local || nexthop->resolved)
			continue;
		known = nexthops_find(&previous->backends, &nexthop->destination);
		if (!known)
			return RESOLVE_WAIT_MS;
		if (known->resolved && known->ifindex == nexthop->ifindex &&
		    addr_equal(&known->via, &nexthop->via))
			wait_ms = RESOLVE_AGAIN_WAIT_MS;
	}
	return wait_ms;
}

static int net_snapshot_resolve(struct net_snapshot *net, struct netlink *netlink,
				const struct net_snapshot *previous, struct error *err)
{
	const int64_t began = clock_ms();

	for (int64_t pause = 0;; pause += 1 + pause / 2) {
		int wait_ms;

		if (neighbours_resolve(netlink, &net->backends, err) ||
		    neighbours_resolve(netlink, &net->multipath, err))
			return -1;
		wait_ms = nexthops_wait_ms(&net->backends, previous);
		wait_ms = MAX(wait_ms, nexthops_wait_ms(&net->multipath, previous));
		/* However long the first look took, there is a second. */
		if (!wait_ms || (pause && clock_ms() + pause > began + wait_ms))
			return 0;
		clock_sleep_ms(pause);
	}
}

/* Addresses that no host has: the dummy of RFC 7600, and the discard prefix of RFC 6666. */
static void net_snapshot_route_dummy_dsts(struct net_snapshot *net, struct netlink *netlink)
{
	struct error never;

	addr_parse("192.0.0.8", &array_push(&net->dummy_dsts)->destination, &never);
	addr_parse("100::1", &array_push(&net->dummy_dsts)->destination, &never);
	nexthops_route(netlink, &net->policy, &net->dummy_dsts, NULL);
}

/* A route may pass over a gateway that has stopped answering, with no event but the neighbour's. */
static bool net_snapshot_has_silent_gateway(const struct net_snapshot *net)
{
	array_for_each(nexthop, &net->backends)
		if (nexthop->routed && !nexthop->resolved)
			return true;
	return false;
}

static void net_snapshot_read_policy(struct net_snapshot *net, struct netlink *netlink,
				     const struct model *model)
{
	const struct config *config = &model->running;
	struct route_policy *policy = &net->policy;
	struct rules rules = rules_read(netlink);

	array_for_each(name, &config->interfaces) {
		const struct link *vrf =
			links_vrf(&net->links, links_find(&net->links, name->text));

		(void)array_intern(&policy->vrfs, &(uint32_t){ vrf ? vrf->ifindex : 0 });
	}
	array_for_each(rule, &rules)
		policy->has_source_rules |= rule->source_length;
	free(rules.items);
	if (!policy->has_source_rules)
		return;
	/* The kernel has no route from an address that the host lacks. */
	array_for_each(source, &config->sources)
		if (net_snapshot_has_address(net, source))
			*array_push(&policy->sources) = *source;
	array_for_each(service, &config->services)
		if (service->forward == HB_FORWARD_L2)
			array_for_each(backend, &model_pool(model, service->name)->backends)
				*array_push(&policy->bridged) = backend->key.address;
	addrs_sort_unique(&policy->bridged);
}

/*
 * In IPv6 the kernel prefers the newest address, which may be a VIP that keepalived has added.
 * Backends have that address themselves, and could not answer to it.
 */
static void nexthops_avoid_vips(const struct net_snapshot *net, struct nexthops *nexthops)
{
	array_for_each(nexthop, nexthops) {
		for (size_t i = 0; i < net->addresses.count && !nexthop->local &&
				   nexthops_find(&net->vips, &nexthop->source);
		     i++) {
			const struct address *address = &net->addresses.items[i];

			if (address->ifindex != nexthop->ifindex || !address->global ||
			    !address->usable || address->addr.family != nexthop->source.family ||
			    addr_is_ipv6_multicast(&address->addr))
				continue;
			nexthop->source = address->addr;
			nexthop->by_source = true;
		}
	}
}

static bool policy_equal(const struct route_policy *a, const struct route_policy *b)
{
	return a->has_source_rules == b->has_source_rules && array_equal(&a->vrfs, &b->vrfs) &&
	       array_equal(&a->sources, &b->sources) && array_equal(&a->bridged, &b->bridged);
}

/* The program answers for a source that the host lacks, as it does for a VIP. */
static void net_snapshot_add_lacked_sources(struct net_snapshot *net, const struct config *config)
{
	if (!config_uses_nat(config))
		return;
	array_for_each(source, &config->nat_sources)
		if (!net_snapshot_has_address(net, source))
			array_intern(&net->lacked_sources, source);
	array_for_each(source, &net->lacked_sources)
		array_push(&net->vips)->destination = *source;
}

/* The daemon's sockets are in no VRF. */
static void net_snapshot_route_peers(struct net_snapshot *net, struct netlink *netlink,
				     const struct config *config)
{
	array_for_each(peer, &config->sync_peers)
		array_push(&net->peers)->destination = *peer;
	nexthops_route(netlink, &(struct route_policy){ .vrfs = { &(uint32_t){ 0 }, 1 } },
		       &net->peers, NULL);
	nexthops_avoid_vips(net, &net->peers);
}

static int net_snapshot_read_gateways(struct net_snapshot *net, struct netlink *netlink,
				      const struct net_snapshot *previous, struct error *err)
{
	array_for_each(dummy, &net->dummy_dsts)
		if (!dummy->error && dummy->routed)
			*array_push(&net->gateways) = *dummy;
	if (neighbours_resolve(netlink, &net->gateways, err))
		return -1;
	array_for_each(gateway, &net->gateways) {
		const struct nexthop *known =
			nexthops_find(&previous->gateways, &gateway->destination);

		if (known && !gateway->resolved)
			*gateway = *known;
	}
	return 0;
}

int net_snapshot_take(struct net_snapshot *net, struct netlink *netlink, const struct model *model,
		      const struct net_snapshot *previous, bool same_routes, struct error *err)
{
	if (links_read(netlink, &net->links, err) || addresses_read(netlink, &net->addresses, err))
		return -1;
	net_snapshot_add_lacked_sources(net, &model->running);
	array_for_each(pool, &model->pools)
		array_for_each(backend, &pool->backends)
			array_push(&net->backends)->destination = backend->key.address;
	array_for_each(service, &model->running.services)
		array_for_each(vip, &service->vips)
			array_push(&net->vips)->destination = *vip;
	net_snapshot_read_policy(net, netlink, model);
	same_routes &= !net_snapshot_has_silent_gateway(previous) &&
		       policy_equal(&net->policy, &previous->policy);
	/* Nothing is sent to a VIP, so whether it is on-link depends on no source. */
	nexthops_route(netlink, &(struct route_policy){ .vrfs = net->policy.vrfs }, &net->vips,
		       same_routes ? &previous->vips : NULL);
	nexthops_route(netlink, &net->policy, &net->backends,
		       same_routes ? &previous->backends : NULL);
	nexthops_avoid_vips(net, &net->backends);
	nexthops_route_multipath(netlink, &net->multipath, &net->backends,
				 same_routes ? &previous->multipath : NULL, &previous->backends);
	net_snapshot_route_dummy_dsts(net, netlink);
	nexthops_avoid_vips(net, &net->dummy_dsts);
	net_snapshot_route_peers(net, netlink, &model->running);
	if (config_uses_nat(&model->running) &&
	    net_snapshot_read_gateways(net, netlink, previous, err))
		return -1;
	return net_snapshot_resolve(net, netlink, previous, err);
}

void net_snapshot_free(struct net_snapshot *net)
{
	free(net->links.items);
	free(net->addresses.items);
	free(net->backends.items);
	free(net->vips.items);
	free(net->lacked_sources.items);
	free(net->multipath.items);
	free(net->vip_links.items);
	free(net->policy.vrfs.items);
	free(net->policy.sources.items);
	free(net->policy.bridged.items);
	free(net->pmtus.items);
	free(net->dead_ends.items);
	free(net->dummy_dsts.items);
	free(net->gateways.items);
	free(net->peers.items);
	shared_release(net->sync.digests);
	free(net->shared_sources.items);
}

bool net_snapshot_has_address(const struct net_snapshot *net, const struct hb_addr *wanted)
{
	array_for_each(address, &net->addresses)
		if (addr_equal(&address->addr, wanted))
			return true;
	return false;
}

const struct nexthop *net_snapshot_nexthop(const struct net_snapshot *net,
					   const struct hb_addr *backend)
{
	const struct nexthop *nexthop = nexthops_find(&net->backends, backend);
	struct nexthops branches = nexthops_to(&net->multipath, backend);

	array_for_each(branch, &branches)
		if (branch->resolved &&
		    (!nexthop->resolved || addr_equal(&branch->via, &nexthop->via)))
			return branch;
	return nexthop;
}

struct hb_addr net_snapshot_source(const struct config *config, const struct nexthop *nexthop)
{
	array_for_each(source, &config->sources)
		if (source->family == nexthop->destination.family)
			return *source;
	return nexthop->source;
}

/* An interface's own address is its first in IPv4. IPv6 has no such order: it is the only one. */
static bool is_main_address(const struct net_snapshot *net, const struct link *link,
			    const struct hb_addr *vip)
{
	bool found = false;

	array_for_each(address, &net->addresses) {
		if (address->ifindex != link->ifindex || !address->global ||
		    address->addr.family != vip->family || addr_is_ipv6_multicast(&address->addr))
			continue;
		found = addr_equal(&address->addr, vip);
		if (!found || vip->family == HB_IPV4)
			break;
	}
	return found;
}

static bool host_sends_from(const struct net_snapshot *net, const struct config *config,
			    const struct service *service, const struct service *tolerated,
			    const struct hb_addr *vip)
{
	bool known = tolerated && service_has_vip(tolerated, vip);

	array_for_each(name, &config->interfaces) {
		const struct link *link = links_find(&net->links, name->text);

		if (!known && link && is_main_address(net, link, vip))
			return true;
	}
	array_for_each(backend, &service->backends) {
		struct hb_addr source = net_snapshot_source(
			config, nexthops_find(&net->backends, &backend->key.address));

		if (addr_equal(&source, vip) && !(known && service_find(tolerated, &backend->key)))
			return true;
	}
	return false;
}

/* Under NAT the host keeps the ports that no service lists. */
static bool service_takes_whole_vips(const struct service *service)
{
	array_for_each(range, &service->ports)
		if (!range->first)
			return true;
	return !hb_forward_is_nat(service->forward);
}

int net_snapshot_check_vips(const struct net_snapshot *net, const struct config *config,
			    const struct service *service, const struct service *tolerated,
			    struct error *err)
{
	if (!service_takes_whole_vips(service))
		return 0;
	if (tolerated && !service_takes_whole_vips(tolerated))
		tolerated = NULL;
	array_for_each(vip, &service->vips)
		if (nexthops_find(&net->vips, vip)->local &&
		    host_sends_from(net, config, service, tolerated, vip))
			return error_set(err,
					 "service \"%s\": VIP %s is the address that this balancer "
					 "sends from: %s",
					 service->name, addr_text(vip).text,
					 hb_forward_is_nat(service->forward)
						 ? "with any port, SSH would be lost; list the "
						   "ports, or use another address"
						 : "backends own the VIP and could not answer it, "
						   "and SSH could be lost; use another address, or "
						   "forward: nat");
	return 0;
}
