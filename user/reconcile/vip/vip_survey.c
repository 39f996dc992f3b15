// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/vip/vip_survey.h"

#include <string.h>

static bool address_is_near(const struct address *address, const struct hb_addr *vip)
{
	return addr_in_prefix(vip, &address->addr, address->prefix_length);
}

/* The link that has the VIP as its address, or null. On lo or a VRF, it is a backend's. */
static const struct link *vip_holder(const struct net_snapshot *net, const struct nexthop *vip)
{
	for (size_t i = 0; vip->local && i < net->addresses.count; i++) {
		const struct address *address = &net->addresses.items[i];
		const struct link *link = addr_equal(&address->addr, &vip->destination)
						  ? links_find_index(&net->links, address->ifindex)
						  : NULL;

		if (link && link->ifindex != LOOPBACK_IFINDEX && link->kind != LINK_VRF)
			return link;
	}
	return NULL;
}

static bool vip_is_on_link(const struct net_snapshot *net, const struct nexthop *vip,
			   const struct link *link)
{
	if (!vip->local && !vip->error &&
	    vip->vrf == (links_vrf(&net->links, link) ? link->master : 0))
		return !vip->routed && vip->ifindex == link->ifindex;
	array_for_each(address, &net->addresses)
		if (address->ifindex == link->ifindex &&
		    address_is_near(address, &vip->destination))
			return true;
	return false;
}

/* One in the VIP's subnet if there is any, since some hosts answer no other. */
static struct hb_addr source_on(const struct net_snapshot *net, const struct link *link,
				const struct hb_addr *vip)
{
	struct hb_addr source = { 0 };

	array_for_each(address, &net->addresses) {
		if (address->ifindex != link->ifindex || address->addr.family != vip->family ||
		    !address->usable || addr_is_ipv6_multicast(&address->addr))
			continue;
		if (address_is_near(address, vip))
			return address->addr;
		source = source.family ? source : address->addr;
	}
	return source;
}

static void vip_links_add(struct net_snapshot *net, const struct hb_addr *address,
			  const struct link *link, enum vip_role role)
{
	struct vip_link *vip = array_push(&net->vip_links);

	*vip = (struct vip_link){ *address, link->ifindex, .source = source_on(net, link, address),
				  .role = role, .cut_off = true };
	memcpy(vip->mac, link->mac, ETH_ALEN);
}

static bool link_can_serve(const struct interface_list *interfaces, const struct link *link)
{
	const struct interface *interface = array_search(interfaces, link->name, text_order);

	return link->carrier && (!interface || (interface->state != INTERFACE_DETACHED &&
						interface->state != INTERFACE_BLOCKED));
}

/* On its own link; or with `everywhere`, on all. Gives whether it has added any. */
static bool vip_links_add_listed(struct net_snapshot *net, const struct config *config,
				 const struct interface_list *interfaces, const struct nexthop *vip,
				 enum vip_role role, bool everywhere)
{
	size_t before = net->vip_links.count;

	array_for_each(name, &config->interfaces) {
		const struct link *link = links_find(&net->links, name->text);

		if (link && (everywhere ||
			     (before == net->vip_links.count && vip_is_on_link(net, vip, link))))
			vip_links_add(net, &vip->destination, link,
				      link_can_serve(interfaces, link) ? role : VIP_ROLE_NONE);
	}
	return net->vip_links.count > before;
}

/* A drained backend counts, or a drain that has reached one balancer would move its flows away. */
static bool service_is_reached(const struct plan_service *service)
{
	array_for_each(backend, &service->backends)
		if ((backend->health == HEALTH_UP || backend->health == HEALTH_DRAINING) &&
		    backend->path.forward && backend->path.resolved)
			return true;
	return false;
}

static void vip_links_judge(struct net_snapshot *net, const struct service *service,
			    const struct plan_service *planned)
{
	bool withdrawn = planned->shortage && service->on_shortage == ON_SHORTAGE_WITHDRAW;
	bool reached = service_is_reached(planned);

	array_for_each(address, &service->vips) {
		struct vip_link *vip = addr_search(&net->vip_links, address, address);

		while (vip && vip > net->vip_links.items && addr_equal(&vip[-1].address, address))
			vip--;
		for (; vip && vip < net->vip_links.items + net->vip_links.count &&
		       addr_equal(&vip->address, address);
		     vip++) {
			vip->cut_off &= !reached;
			if (withdrawn && vip->role != VIP_ROLE_HOST)
				vip->role = VIP_ROLE_NONE;
		}
	}
}

/* A fellow that lacks such an address must hear that this host has it, as from keepalived. */
static void vip_links_add_held_sources(struct net_snapshot *net, const struct config *config)
{
	const size_t count = net->vip_links.count;

	array_for_each(source, &config->nat_sources) {
		const struct nexthop held = { *source,
					      .local = !nexthops_find(&net->vips, source) };
		const struct link *holder = config_uses_nat(config) ? vip_holder(net, &held) : NULL;

		if (holder)
			vip_links_add(net, source, holder, VIP_ROLE_HOST);
	}
	if (net->vip_links.count > count)
		addr_sort(&net->vip_links, address);
}

/* Replies come to it, whatever the backends' health. */
static void vip_links_judge_nat_sources(struct net_snapshot *net)
{
	array_for_each(vip, &net->vip_links)
		if (array_has(&net->lacked_sources, &vip->address) ||
		    !nexthops_find(&net->vips, &vip->address))
			vip->cut_off = false;
}

void vip_survey(struct net_snapshot *net, const struct model *model, const struct plan *plan,
		const struct interface_list *interfaces, bool leaving)
{
	const struct config *config = &model->running;
	enum vip_role role = config->answer_arp == ARP_ON ? VIP_ROLE_FIRM : VIP_ROLE_CANDIDATE;

	if (model->withdrawn || leaving)
		role = VIP_ROLE_NONE;
	array_for_each(vip, &net->vips) {
		const struct link *holder = vip_holder(net, vip);

		if (holder)
			vip_links_add(net, &vip->destination, holder, VIP_ROLE_HOST);
		else if (config->answer_arp != ARP_OFF &&
			 !vip_links_add_listed(net, config, interfaces, vip, role, false) &&
			 config->answer_arp == ARP_ON)
			vip_links_add_listed(net, config, interfaces, vip, role, true);
	}
	vip_links_add_held_sources(net, config);
	for (size_t i = 0; net->vip_links.count && i < config->services.count; i++)
		vip_links_judge(net, &config->services.items[i], &plan->services.items[i]);
	vip_links_judge_nat_sources(net);
}

void vip_survey_revise(struct net_snapshot *net, const struct interface_list *interfaces)
{
	array_for_each(vip, &net->vip_links)
		if (vip->role != VIP_ROLE_HOST &&
		    !link_can_serve(interfaces, links_find_index(&net->links, vip->ifindex)))
			vip->role = VIP_ROLE_NONE;
}
