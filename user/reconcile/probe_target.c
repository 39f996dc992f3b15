// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/probe_target.h"

static const struct hb_addr *service_vip(const struct service *service, enum hb_family family)
{
	array_for_each(vip, &service->vips)
		if (vip->family == family)
			return vip;
	return NULL;
}

static bool hop_leads_out(const struct hop *hop)
{
	return !hop->error && !hop->local && hop->routed && hop->source.family;
}

/* An address of the VIP's family whose packets reach a link's egress hook, or null. */
static const struct hop *decoy_for(const struct survey *survey, const struct hb_addr *vip,
				   const struct hb_addr *backend)
{
	const struct hop *hop = hops_find(&survey->vips, vip);

	if (backend->family == vip->family)
		return hops_find(&survey->backends, backend);
	array_for_each(decoy, &survey->decoys)
		if (decoy->destination.family == vip->family && hop_leads_out(decoy))
			return decoy;
	return hop_leads_out(hop) ? hop : NULL;
}

/* The backend answers to it, so it must be this host's. */
static struct hb_addr source_for(const struct survey *survey, const struct config *config,
				 const struct hop *decoy)
{
	struct hb_addr source = survey_source(config, decoy);

	return !config->sources.count || survey_has_address(survey, &source) ? source
									     : decoy->source;
}

struct aim aim_at(const struct survey *survey, const struct config *config,
		  const struct service *service, const struct hb_addr *backend)
{
	static const enum hb_family families[PROBES_PER_MEMBER] = { HB_IPV4, HB_IPV6 };
	struct probe_target direct = { .backend = *backend, .check = check_resolve(service) };
	struct aim aim = { .count = 0 };

	if (direct.check.type == CHECK_NONE)
		return aim;
	direct.stream =
		direct.check.type == CHECK_DNS && !(service->protocols & 1U << PROTOCOL_UDP);
	for (size_t i = 0; i < ARRAY_SIZE(families) && direct.check.via == VIA_VIP; i++) {
		const struct hb_addr *vip = service_vip(service, families[i]);
		const struct hop *decoy = vip ? decoy_for(survey, vip, backend) : NULL;
		struct probe_target *target = &aim.targets[aim.count];

		if (vip && hops_find(&survey->backends, backend)->local) {
			*target = direct;
			target->backend = *vip;
			aim.count++;
			continue;
		}
		if (!decoy) {
			aim.unreachable = vip ? families[i] : aim.unreachable;
			continue;
		}
		*target = direct;
		target->vip = *vip;
		target->forward = service->forward;
		target->tunnel_port = service->tunnel_port;
		target->decoy = decoy->destination;
		target->source = source_for(survey, config, decoy);
		aim.ifindexes[aim.count++] = decoy->error || decoy->local ? 0 : decoy->ifindex;
	}
	if (!aim.count)
		aim.targets[aim.count++] = direct;
	return aim;
}
