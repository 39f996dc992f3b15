// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/probe_target.h"

#include <stdlib.h>

#include "config/service_check.h"

static const struct hb_addr *service_vip(const struct service *service, enum hb_family family)
{
	array_for_each(vip, &service->vips)
		if (vip->family == family)
			return vip;
	return NULL;
}

static bool nexthop_leads_out(const struct nexthop *nexthop)
{
	return !nexthop->error && !nexthop->local && nexthop->routed && nexthop->source.family;
}

/* An address of the VIP's family whose packets reach a link's egress hook, or null. */
static const struct nexthop *dummy_dst_for(const struct net_snapshot *net,
					   const struct hb_addr *vip, const struct hb_addr *backend)
{
	const struct nexthop *nexthop = nexthops_find(&net->vips, vip);

	if (backend->family == vip->family)
		return nexthops_find(&net->backends, backend);
	array_for_each(dummy_dst, &net->dummy_dsts)
		if (dummy_dst->destination.family == vip->family && nexthop_leads_out(dummy_dst))
			return dummy_dst;
	return nexthop_leads_out(nexthop) ? nexthop : NULL;
}

/* The backend answers to it, so it must be this host's. */
static struct hb_addr source_for(const struct net_snapshot *net, const struct config *config,
				 const struct nexthop *dummy_dst)
{
	struct hb_addr source = net_snapshot_source(config, dummy_dst);

	return !config->sources.count || net_snapshot_has_address(net, &source) ? source
										: dummy_dst->source;
}

static struct probe_spec direct_spec(const struct applied_backend *backend,
				     const struct net_snapshot *net)
{
	const struct nexthop *nexthop = nexthops_find(&net->backends, &backend->key.address);
	struct check check = check_resolve_at(backend->service, backend->state->port);
	enum health health = backend->state->health;

	return (struct probe_spec){
		.target = { .backend = backend->key,
			    .stream = check_uses_tcp(backend->service, check.type),
			    .check = check,
			    .source = nexthop->by_source ? nexthop->source
							 : (struct hb_addr){ .family = 0 },
			    .vrf = nexthop->vrf,
			    .mtu = backend->planned->live_path.mtu,
			    .owner = backend,
			    /* Also if direct: without a path, health is of no use. */
			    .path_error = backend->planned->path.lacks_ports
						  ? backend->path_error
						  : applied_backend_drop_reason(backend) },
		.health = health,
		.awaited_ms = health == HEALTH_STARTING ? backend->state->awaited_ms : 0,
	};
}

/* So that a check fails if the backend cannot answer an address that NAT sends from. */
static void spec_use_nat_source(struct probe_spec *spec, const struct config *config,
				const struct net_snapshot *net)
{
	const struct hb_addr *backend = &spec->target.backend.address;

	if (nexthops_find(&net->backends, backend)->local)
		return;
	array_for_each(source, &config->nat_sources) {
		if (source->family == backend->family && net_snapshot_has_address(net, source)) {
			spec->target.source = *source;
			return;
		}
	}
}

/* Returns false if this host has no route by which to send such a check. */
static bool plan_add_vip_check(struct probe_plan *plan, struct probe_spec spec,
			       const struct hb_addr *vip, const struct config *config,
			       const struct net_snapshot *net)
{
	const struct applied_backend *backend = spec.target.owner;
	const struct nexthop *dummy_dst = dummy_dst_for(net, vip, &backend->key.address);

	/* This host has the VIP itself, so the check needs no steering. */
	if (nexthops_find(&net->backends, &backend->key.address)->local) {
		/* From another address than the VIP, or any answer would come from that. */
		if (backend->key.address.family == vip->family)
			spec.target.source = backend->key.address;
		spec.target.backend.address = *vip;
		*array_push(&plan->specs) = spec;
		return true;
	}
	if (!dummy_dst)
		return false;
	spec.target.vip = *vip;
	spec.target.forward = backend->service->forward;
	spec.target.tunnel_port = backend->service->tunnel_port;
	spec.target.vrf = dummy_dst->vrf;
	spec.target.dummy_dst = dummy_dst->destination;
	spec.target.source = source_for(net, config, dummy_dst);
	*array_push(&plan->specs) = spec;
	if (!dummy_dst->error && !dummy_dst->local)
		(void)array_intern(&plan->ifindexes, &dummy_dst->ifindex);
	return true;
}

static void plan_add_backend(struct probe_plan *plan, struct applied_service *service,
			     const struct applied_backend *backend, const struct config *config,
			     const struct net_snapshot *net)
{
	static const enum hb_family families[PROBES_PER_BACKEND] = { HB_IPV4, HB_IPV6 };
	struct probe_spec direct = direct_spec(backend, net);
	size_t before = plan->specs.count;

	if (service->config->forward == HB_FORWARD_NAT)
		spec_use_nat_source(&direct, config, net);
	for (size_t i = 0; i < ARRAY_SIZE(families) && direct.target.check.via == VIA_VIP; i++) {
		const struct hb_addr *vip = service_vip(service->config, families[i]);

		if (vip && !plan_add_vip_check(plan, direct, vip, config, net) &&
		    !backend->state->removing)
			service->unchecked_family = families[i];
	}
	if (plan->specs.count == before)
		*array_push(&plan->specs) = direct;
}

struct probe_plan probe_plan_make(struct applied_services *services, const struct config *config,
				  const struct net_snapshot *net)
{
	struct probe_plan plan = { 0 };

	array_for_each(service, services) {
		if (service->config->check.type == CHECK_NONE)
			continue;
		array_for_each(backend, &service->backends)
			plan_add_backend(&plan, service, backend, config, net);
	}
	return plan;
}

void probe_plan_sort(struct probe_plan *plan)
{
	array_for_each(spec, &plan->specs)
		*array_push(&plan->sorted) = spec;
	checker_sort(plan->sorted.items, plan->sorted.count);
}

void probe_plan_free(struct probe_plan *plan)
{
	free(plan->specs.items);
	free(plan->sorted.items);
	free(plan->ifindexes.items);
	*plan = (struct probe_plan){ 0 };
}
