// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/egress.h"

#include <stdlib.h>

#include "dataplane/xdp/attach.h"
#include "util/events.h"

/* Those that XDP may send to itself, and not only by the detour. Sorted. */
struct direct_backends {
	struct hb_addr *items;
	size_t count;
};

static struct direct_backends direct_backends_list(const struct plan *plan)
{
	struct direct_backends direct = { 0 };

	array_for_each(service, &plan->services)
		array_for_each(backend, &service->backends)
			if (!(backend->path.flags & HB_PATH_DETOUR))
				*array_push(&direct) = backend->key.address;
	addrs_sort_unique(&direct);
	return direct;
}

/* Without `direct`, they all are. */
static void egress_add(struct egress_links *egress, const struct links *links,
		       const struct nexthops *nexthops, const struct direct_backends *direct)
{
	array_for_each(nexthop, nexthops) {
		const struct link *base =
			links_base(links, links_find_index(links, nexthop->ifindex), NULL);

		if (base && base->ethernet && !nexthop->error && !nexthop->local &&
		    (!direct || addrs_search(direct, &nexthop->destination)))
			(void)array_intern(egress, &base->ifindex);
	}
}

static bool egress_are_native(const struct net_snapshot *net, const struct config *config)
{
	array_for_each(name, &config->interfaces) {
		const struct link *base =
			links_base(&net->links, links_find(&net->links, name->text), NULL);

		if (base && (config->xdp_mode ?: base->xdp_mode) != XDP_MODE_GENERIC)
			return true;
	}
	return false;
}

/* Generic XDP can send by any device. */
static struct egress_links egress_needed(const struct net_snapshot *net,
					 const struct config *config, const struct plan *plan)
{
	struct direct_backends direct = { 0 };
	struct egress_links needed = { 0 };

	if (!egress_are_native(net, config))
		return needed;
	if (plan->nat.sessions)
		direct = direct_backends_list(plan);
	egress_add(&needed, &net->links, &net->backends, plan->nat.sessions ? &direct : NULL);
	egress_add(&needed, &net->links, &net->multipath, plan->nat.sessions ? &direct : NULL);
	free(direct.items);
	return needed;
}

bool egress_is_listed(const struct net_snapshot *net, const struct config *config,
		      const struct link *link)
{
	array_for_each(name, &config->interfaces)
		if (links_base(&net->links, links_find(&net->links, name->text), NULL) == link)
			return true;
	return false;
}

void egress_adopt(struct egress_links *egress, const struct links *links,
		  const struct iface_locks *locks)
{
	struct attached_prog attached;
	struct error ignored;

	array_for_each(link, links)
		if (iface_lock_test(locks, link, &ignored))
			return;
	array_for_each(link, links)
		if (!attach_inspect(link, &attached, &ignored) && attached.kind == ATTACHED_EGRESS)
			*array_push(egress) = link->ifindex;
}

static struct link *egress_link(const struct net_snapshot *net, uint32_t ifindex)
{
	return (struct link *)links_find_index(&net->links, ifindex);
}

void egress_open(struct egress_links *egress, struct net_snapshot *net, const struct config *config,
		 const struct plan *plan)
{
	struct egress_links needed = egress_needed(net, config, plan);
	struct error refusal;

	array_for_each(ifindex, &needed) {
		struct link *link = egress_link(net, *ifindex);

		(void)array_intern(egress, ifindex);
		/* A veth needs nothing but its peer's NAPI. */
		if (link->xdp_mode == XDP_MODE_GENERIC && link->xdp_program &&
		    link->kind != LINK_VETH &&
		    !(config->xdp_mode == XDP_MODE_NATIVE && egress_is_listed(net, config, link)))
			*array_push(&net->dead_ends) = *ifindex;
		if (link->xdp_program || egress_is_listed(net, config, link))
			continue;
		if (attach_egress(link, &refusal))
			*array_push(&net->dead_ends) = *ifindex;
		else
			event_note("interface", NULL,
				   "%s: attached a program that passes everything, so that XDP can "
				   "send by it",
				   link->name);
	}
	free(needed.items);
}

json_t *egress_close_unused(struct egress_links *egress, struct net_snapshot *net,
			    const struct config *config, const struct plan *plan, bool wanted)
{
	struct egress_links needed =
		wanted ? egress_needed(net, config, plan) : (struct egress_links){ 0 };
	json_t *names = json_array();

	array_for_each(ifindex, egress) {
		struct link *link = egress_link(net, *ifindex);
		struct attached_prog attached;
		struct error ignored;

		if (!link || attach_inspect(link, &attached, &ignored) ||
		    attached.kind != ATTACHED_EGRESS)
			continue;
		if (array_has(&needed, ifindex))
			json_array_append_new(names, json_string(link->name));
		else
			attach_remove(&net->links, link, &ignored);
	}
	free(egress->items);
	*egress = needed;
	return names;
}
