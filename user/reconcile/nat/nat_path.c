// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/nat/nat_path.h"

#include <string.h>
#include <sys/param.h>

#include "dataplane/nat/port_share.h"
#include "reconcile/egress.h"

struct sources {
	struct hb_nat_source items[HB_PATH_SOURCES];
	size_t count;
};

bool nat_needs_detour(const struct net_snapshot *net, const struct config *config,
		      const struct link *link)
{
	const struct link *base = links_base(&net->links, link, NULL);

	/* Generic XDP may get a packet uncut, and with its checksum unfinished. */
	return link_is_bridged(&net->links, base) ||
	       (config->xdp_mode ?: base->xdp_mode) == XDP_MODE_GENERIC ||
	       array_has(&net->dead_ends, &base->ifindex) || !egress_is_listed(net, config, base);
}

/* The host's own connections from an address keep their range of ports. */
static void sources_add(struct sources *sources, const struct net_snapshot *net,
			const struct hb_addr *address)
{
	const int last = MAX(net->local_ports.last, HB_NAT_PORT_MIN - 1);
	struct hb_nat_source source = { *address, HB_NAT_PORT_MIN,
					.port_count = UINT16_MAX + 1 - HB_NAT_PORT_MIN };

	if (net_snapshot_has_address(net, address)) {
		source.first_port = last < UINT16_MAX ? last + 1 : HB_NAT_PORT_MIN;
		source.port_count = port_share_count_nat(net->local_ports);
	}
	if (array_has(&net->shared_sources, address))
		port_share_divide(&source, sync_group_rank(&net->sync.group),
				  net->sync.group.peer_count + 1);
	if (sources->count < ARRAY_SIZE(sources->items))
		sources->items[sources->count++] = source;
}

/*
 * This host takes no packet from an address of its own. So it is sent the client's, and for a
 * client of the other family one that nobody has. Null if there are no such clients.
 */
static const struct nexthop *dummy_source(const struct net_snapshot *net,
					  const struct service *service, enum hb_family family)
{
	array_for_each(vip, &service->vips)
		array_for_each(dummy, &net->dummy_dsts)
			if (vip->family != family && dummy->destination.family == family)
				return dummy;
	return NULL;
}

static struct sources sources_find(const struct net_snapshot *net, const struct config *config,
				   const struct service *service, const struct nexthop *nexthop)
{
	const enum hb_family family = nexthop->destination.family;
	const struct nexthop *dummy = dummy_source(net, service, family);
	struct sources sources = { .count = 0 };
	bool listed = false;

	if (nexthop->local && dummy)
		sources_add(&sources, net, &dummy->destination);
	/* Under dnat one of the other family can only be on its way out, from before a change. */
	if (nexthop->local || (service->forward == HB_FORWARD_DNAT && !dummy))
		return sources;
	array_for_each(source, &config->nat_sources) {
		listed |= source->family == family;
		if (source->family == family)
			sources_add(&sources, net, source);
	}
	if (!listed && nexthop->source.family)
		sources_add(&sources, net, &nexthop->source);
	return sources;
}

const char *nat_path_error(const struct net_snapshot *net, const struct config *config,
			   const struct service *service, const struct nexthop *nexthop)
{
	const struct nexthop *dummy = dummy_source(net, service, nexthop->destination.family);

	if (nexthop->local)
		return dummy && (dummy->error || dummy->local)
			       ? "it is this host, which needs a default route in its family to "
				 "serve clients of the other"
			       : NULL;
	if (service->forward == HB_FORWARD_DNAT || nexthop->source.family ||
	    sources_find(net, config, service, nexthop).count)
		return NULL;
	return "this host has no address of its family to send from; set nat.source";
}

static bool sources_lack_ports(const struct sources *sources)
{
	for (size_t i = 0; i < sources->count; i++)
		if (sources->items[i].port_count)
			return false;
	return sources->count;
}

const char *nat_ports_error(const struct net_snapshot *net, const struct config *config,
			    const struct service *service, const struct nexthop *nexthop)
{
	struct sources sources;

	if (port_share_count_nat(net->local_ports))
		return NULL;
	sources = sources_find(net, config, service, nexthop);
	return sources_lack_ports(&sources)
		       ? "net.ipv4.ip_local_port_range leaves NAT no source port; narrow it, or "
			 "set nat.source to an address that this host lacks"
		       : NULL;
}

void nat_path_complete(struct plan_backend *backend, struct plan *plan,
		       const struct net_snapshot *net, const struct config *config,
		       const struct service *service)
{
	static const uint8_t proxy_flags[] = {
		[PROXY_V1] = HB_PATH_PROXY_V1, [PROXY_V2] = HB_PATH_PROXY_V2
	};
	const struct nexthop *nexthop = net_snapshot_nexthop(net, &backend->key.address);
	const struct nexthop *dummy = dummy_source(net, service, backend->key.address.family);
	const struct sources sources = sources_find(net, config, service, nexthop);
	struct plan_path *path = &backend->path;

	path->forward = service->forward;
	path->flags |= proxy_flags[service->proxy_protocol];
	path->lacks_ports = sources_lack_ports(&sources);
	/* Beyond what an index can name, dataplane_begin() refuses the plan. */
	for (size_t i = 0; i < sources.count; i++)
		path->nat_sources[i] = array_intern(&plan->nat.sources, &sources.items[i]);
	path->nat_source_count = sources.count;
	if (nexthop->local) {
		path->flags |= HB_PATH_TO_HOST;
		path->device = dummy ? dummy->ifindex : 0;
	} else if (nat_needs_detour(net, config, links_find_index(&net->links, path->device))) {
		path->flags |= HB_PATH_DETOUR;
		path->ifindex = path->device;
		path->tags = path->ecmp_group = 0;
	}
}
