// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/net_snapshot.h"

#include <stdlib.h>

#include "net/neighbours.h"
#include "reconcile/vip_conflict.h"
#include "util/clock.h"

#define RESOLVE_WAIT_MS 500

static bool hops_await_neighbours(const struct hops *hops, const struct survey *previous)
{
	array_for_each(hop, hops)
		if (!hop->error && !hop->local && !hop->resolved &&
		    !hops_find(&previous->backends, &hop->destination))
			return true;
	return false;
}

static int survey_resolve(struct survey *survey, struct netlink *netlink,
			  const struct survey *previous, struct error *err)
{
	int64_t deadline = clock_ms() + RESOLVE_WAIT_MS;

	for (int64_t pause = 0;; pause += 1 + pause / 2) {
		if (neighbours_resolve(netlink, &survey->backends, err) ||
		    neighbours_resolve(netlink, &survey->ways, err))
			return -1;
		if (!(hops_await_neighbours(&survey->backends, previous) ||
		      hops_await_neighbours(&survey->ways, previous)) ||
		    clock_ms() + pause > deadline)
			return 0;
		clock_sleep_ms(pause);
	}
}

/* Addresses that no host has: the dummy of RFC 7600, and the discard prefix of RFC 6666. */
static void survey_route_decoys(struct survey *survey, struct netlink *netlink)
{
	struct error never;

	addr_parse("192.0.0.8", &array_push(&survey->decoys)->destination, &never);
	addr_parse("100::1", &array_push(&survey->decoys)->destination, &never);
	hops_route(netlink, &survey->decoys, NULL);
}

/* A route may pass over a gateway that has stopped answering, with no event but the neighbour's. */
static bool survey_has_silent_gateway(const struct survey *survey)
{
	array_for_each(hop, &survey->backends)
		if (hop->routed && !hop->resolved)
			return true;
	return false;
}

int survey_take(struct survey *survey, struct netlink *netlink, const struct model *model,
		const struct survey *previous, bool same_routes, struct error *err)
{
	if (links_read(netlink, &survey->links, err) ||
	    addresses_read(netlink, &survey->addresses, err))
		return -1;
	array_for_each(pool, &model->pools)
		array_for_each(member, &pool->members)
			array_push(&survey->backends)->destination = member->backend.address;
	array_for_each(service, &model->running.services)
		array_for_each(vip, &service->vips)
			array_push(&survey->vips)->destination = *vip;
	same_routes &= !survey_has_silent_gateway(previous);
	hops_route(netlink, &survey->backends, same_routes ? &previous->backends : NULL);
	hops_route_ways(netlink, &survey->ways, &survey->backends,
			same_routes ? &previous->ways : NULL, &previous->backends);
	hops_route(netlink, &survey->vips, same_routes ? &previous->vips : NULL);
	survey_route_decoys(survey, netlink);
	return survey_resolve(survey, netlink, previous, err)
		       ?: rivals_find(survey, netlink, &model->running, previous, err);
}

void survey_free(struct survey *survey)
{
	free(survey->links.items);
	free(survey->addresses.items);
	free(survey->backends.items);
	free(survey->vips.items);
	free(survey->ways.items);
	free(survey->on_link.items);
	free(survey->hearsays.items);
	free(survey->dead_ends.items);
	free(survey->decoys.items);
}

bool survey_has_address(const struct survey *survey, const struct hb_addr *wanted)
{
	array_for_each(address, &survey->addresses)
		if (addr_equal(&address->addr, wanted))
			return true;
	return false;
}

const struct hop *survey_hop(const struct survey *survey, const struct hb_addr *backend)
{
	const struct hop *hop = hops_find(&survey->backends, backend);
	struct hops ways = hops_ways_to(&survey->ways, backend);

	array_for_each(way, &ways)
		if (way->resolved && (!hop->resolved || addr_equal(&way->via, &hop->via)))
			return way;
	return hop;
}

struct hb_addr survey_source(const struct config *config, const struct hop *hop)
{
	array_for_each(source, &config->sources)
		if (source->family == hop->destination.family)
			return *source;
	return hop->source;
}

/* An interface's own address is its first in IPv4. IPv6 has no such order: it is the only one. */
static bool is_main_address(const struct survey *survey, const struct link *link,
			    const struct hb_addr *vip)
{
	bool found = false;

	array_for_each(address, &survey->addresses) {
		if (address->ifindex != link->ifindex || !address->global ||
		    address->addr.family != vip->family || addr_is_ipv6_multicast(&address->addr))
			continue;
		found = addr_equal(&address->addr, vip);
		if (!found || vip->family == HB_IPV4)
			break;
	}
	return found;
}

static bool host_sends_from(const struct survey *survey, const struct config *config,
			    const struct service *service, const struct service *tolerated,
			    const struct hb_addr *vip)
{
	bool known = tolerated && service_has_vip(tolerated, vip);

	array_for_each(name, &config->interfaces) {
		const struct link *link = links_find(&survey->links, name->text);

		if (!known && link && is_main_address(survey, link, vip))
			return true;
	}
	array_for_each(backend, &service->backends) {
		struct hb_addr source =
			survey_source(config, hops_find(&survey->backends, &backend->address));

		if (addr_equal(&source, vip) &&
		    !(known && service_find(tolerated, &backend->address)))
			return true;
	}
	return false;
}

int survey_check_vips(const struct survey *survey, const struct config *config,
		      const struct service *service, const struct service *tolerated,
		      struct error *err)
{
	array_for_each(vip, &service->vips)
		if (hops_find(&survey->vips, vip)->local &&
		    host_sends_from(survey, config, service, tolerated, vip))
			return error_set(err,
					 "service \"%s\": VIP %s is the address that this balancer "
					 "sends from: backends own the VIP and could not answer "
					 "it, and SSH could be lost; use another address",
					 service->name, addr_text(vip).text);
	return 0;
}
