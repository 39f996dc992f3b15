// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/upkeep.h"

#include <stdlib.h>

#include "net/multicast.h"
#include "reconcile/nat/gateways.h"
#include "reconcile/nat/detour_needs.h"
#include "reconcile/sync_setup.h"

struct upkeep {
	struct pass *pass;
	struct publication publication;
};

static void applied_join_groups(struct applied_state *applied, struct reconciler *reconciler,
				const struct interface *interface, bool serving)
{
	const struct link *link = links_find(&applied->net.links, interface->name);
	ARRAY(struct hb_addr) vips = { 0 };
	struct error err;

	if (!link)
		return;
	array_for_each(vip, &applied->net.vip_links)
		if (serving && vip_link_is_answered(vip) && vip->address.family == HB_IPV6 &&
		    vip->ifindex == link->ifindex)
			*array_push(&vips) = vip->address;
	if (multicast_join(reconciler->netlink, &applied->net.addresses, link->ifindex, vips.items,
			   vips.count, &err))
		applied_add_problem(
			applied, true,
			mem_format("%s: neighbour solicitations for VIPs may not arrive: %s",
				   interface->name, err.text));
	free(vips.items);
}

static void upkeep_tend_groups(struct upkeep *upkeep)
{
	const struct applied_state *published = upkeep->pass->published;
	struct applied_state *applied = upkeep->pass->applied;

	for (size_t i = 0; published && i < published->interfaces.count; i++)
		if (!array_search(&applied->interfaces, published->interfaces.items[i].name,
				  text_order))
			applied_join_groups(applied, upkeep->pass->reconciler,
					    &published->interfaces.items[i], false);
	array_for_each(interface, &applied->interfaces)
		applied_join_groups(applied, upkeep->pass->reconciler, interface,
				    interface->state == INTERFACE_ATTACHED);
}

static void upkeep_tend_offloads(struct upkeep *upkeep)
{
	const struct program *program = upkeep->pass->reconciler->dataplane->program;
	struct device_offloads_list stuck;

	upkeep->pass->offloads = json_array();
	stuck = interfaces_sync_offloads(&upkeep->pass->reconciler->interfaces,
					 &upkeep->pass->applied->net.links, program,
					 upkeep->pass->offloads);
	applied_note_offloads(upkeep->pass->applied, program, &stuck);
	free(stuck.items);
}

/* Once the program is off every interface, nothing of Halbach's stays on the host. */
static void upkeep_tend_links(struct upkeep *upkeep)
{
	const struct config *config = &upkeep->pass->model->running;
	struct probe_plan *probes = &upkeep->publication.probes;
	struct reconciler *reconciler = upkeep->pass->reconciler;
	struct applied_state *applied = upkeep->pass->applied;
	bool attached = applied_is_attached(applied);
	struct error err;

	applied->egress = egress_close_unused(&reconciler->egress, &applied->net, config,
					      &applied->plan, attached);
	if (!attached) {
		probe_plan_free(probes);
		probe_attach_remove(&reconciler->probe_links, reconciler->netlink);
	}
	if (probe_attach_sync(&reconciler->probe_links, reconciler->netlink, probes, config,
			      &applied->net, &err)) {
		/* Without its filters a check would miss the VIP, so health stands as it is. */
		probe_plan_free(probes);
		applied_add_problem(applied, true,
				    mem_format("health checks are suspended: %s", err.text));
	}
	upkeep->publication.probe_prog = reconciler->probe_links.probe_prog;
}

static void upkeep_tend_detour(struct upkeep *upkeep)
{
	struct reconciler *reconciler = upkeep->pass->reconciler;
	const struct program *program = reconciler->dataplane->program;
	struct applied_state *applied = upkeep->pass->applied;
	struct detour_devices needs = { 0 };
	struct error err;

	if (applied_is_attached(applied))
		needs = detour_needs(applied);
	if (detour_open(&reconciler->detour, reconciler->netlink, &needs, program, &err))
		applied_add_problem(applied, true, mem_format("%s", err.text));
	if (detour_close_unused(&reconciler->detour, reconciler->netlink, &needs, program, &err))
		applied_add_problem(applied, true, mem_format("%s", err.text));
	free(needs.items);
}

static void upkeep_follow_gateways(struct upkeep *upkeep)
{
	const struct pass *pass = upkeep->pass;
	const struct applied_state *before = pass->published ?: pass->applied;

	gateways_follow(pass->reconciler->dataplane->program, &pass->reconciler->routers,
			pass->reconciler->netlink, &before->net, &pass->applied->net);
}

static void upkeep_plan_probes(struct upkeep *upkeep)
{
	struct applied_state *applied = upkeep->pass->applied;

	applied->services = applied_services_join(applied->model, &applied->plan, &applied->net);
	upkeep->publication.probes =
		probe_plan_make(&applied->services, &applied->model->running, &applied->net);
	upkeep->publication.has_probes = true;
}

static void upkeep_sort_probes(struct upkeep *upkeep)
{
	probe_plan_sort(&upkeep->publication.probes);
}

static void upkeep_complete_sync(struct upkeep *upkeep)
{
	sync_setup_complete(upkeep->pass->applied);
}

struct publication upkeep_run(struct pass *pass, void (*between)(void *context), void *context)
{
	static void (*const parts[])(struct upkeep *) = {
		upkeep_plan_probes,   upkeep_sort_probes,     upkeep_tend_groups,
		upkeep_tend_offloads, upkeep_follow_gateways, upkeep_tend_links,
		upkeep_tend_detour,   upkeep_complete_sync
	};
	struct upkeep upkeep = { .pass = pass };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		between(context);
		parts[i](&upkeep);
	}
	between(context);
	return upkeep.publication;
}
