// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/probe_target.h"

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

struct probe_targets probe_targets_find(const struct net_snapshot *net, const struct config *config,
					const struct service *service,
					const struct hb_backend_key *backend)
{
	static const enum hb_family families[PROBES_PER_BACKEND] = { HB_IPV4, HB_IPV6 };
	struct probe_target direct = { .backend = *backend, .check = check_resolve(service) };
	struct probe_targets targets = { .count = 0 };

	if (direct.check.type == CHECK_NONE)
		return targets;
	direct.stream =
		direct.check.type == CHECK_DNS && !(service->protocols & 1U << PROTOCOL_UDP);
	for (size_t i = 0; i < ARRAY_SIZE(families) && direct.check.via == VIA_VIP; i++) {
		const struct hb_addr *vip = service_vip(service, families[i]);
		const struct nexthop *dummy_dst =
			vip ? dummy_dst_for(net, vip, &backend->address) : NULL;
		struct probe_target *target = &targets.targets[targets.count];

		if (vip && nexthops_find(&net->backends, &backend->address)->local) {
			*target = direct;
			target->backend.address = *vip;
			targets.count++;
			continue;
		}
		if (!dummy_dst) {
			targets.unreachable = vip ? families[i] : targets.unreachable;
			continue;
		}
		*target = direct;
		target->vip = *vip;
		target->forward = service->forward;
		target->tunnel_port = service->tunnel_port;
		target->dummy_dst = dummy_dst->destination;
		target->source = source_for(net, config, dummy_dst);
		targets.ifindexes[targets.count++] =
			dummy_dst->error || dummy_dst->local ? 0 : dummy_dst->ifindex;
	}
	if (!targets.count)
		targets.targets[targets.count++] = direct;
	return targets;
}
