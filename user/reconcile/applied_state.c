// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/applied_state.h"

#include <stdlib.h>

#include "config/service_check.h"
#include "net/ethtool.h"
#include "reconcile/planner.h"

static void applied_destroy(void *object)
{
	struct applied_state *applied = object;

	applied_services_free(&applied->services);
	free(applied->readiness.vips.items);
	json_decref(applied->problems);
	shared_release(applied->model);
	if (applied->base) {
		array_for_each(service, &applied->plan.services)
			free(service->backends.items);
		free(applied->plan.services.items);
		shared_release(applied->base);
		return;
	}
	net_snapshot_free(&applied->net);
	planner_free(&applied->plan);
	free(applied->interfaces.items);
	json_decref(applied->egress);
	json_decref(applied->offloads);
}

struct applied_state *applied_derive(const struct applied_state *from, const struct model *model)
{
	struct applied_state *applied = shared_new(sizeof(*applied), applied_destroy);

	*applied = *from;
	applied->base = shared_hold(from->base ?: from);
	applied->model = shared_hold(model);
	array_unshare(&applied->plan.services);
	array_for_each(service, &applied->plan.services)
		array_unshare(&service->backends);
	applied->services = (struct applied_services){ 0 };
	applied->readiness = (struct readiness){ 0 };
	applied->problems = NULL;
	return applied;
}

struct applied_state *applied_new(const struct model *model)
{
	struct applied_state *applied = shared_new(sizeof(*applied), applied_destroy);

	applied->model = shared_hold(model);
	applied->problems = json_object();
	return applied;
}

bool applied_is_attached(const struct applied_state *applied)
{
	array_for_each(interface, &applied->interfaces)
		if (interface->state == INTERFACE_ATTACHED)
			return true;
	return false;
}

bool applied_is_linked(const struct applied_state *applied)
{
	array_for_each(interface, &applied->interfaces) {
		const struct link *link = links_find(&applied->net.links, interface->name);

		if (interface->state == INTERFACE_ATTACHED && link && link->carrier)
			return true;
	}
	return false;
}

void applied_add_problem(struct applied_state *applied, bool general, char *line)
{
	json_object_set_new(applied->problems, line, json_boolean(general));
	free(line);
}

static void applied_find_primary_problems(struct applied_state *applied,
					  const struct applied_service *service)
{
	const struct plan_service *planned = service->planned;

	if (planned->shortage)
		applied_add_problem(
			applied, true,
			mem_format("%s: %s, so new flows are rejected", service->name,
				   planned->passing
					   ? "the primary is drained, removed or has no weight"
					   : "no backend is the primary"));
	array_for_each(backend, &planned->backends)
		if (planned->passing > 1 && backend->keeps)
			applied_add_problem(
				applied, true,
				mem_format("%s: %u backends pass the check, and only %s has "
					   "connections; demote all but one, or correct the check",
					   service->name, planned->passing,
					   backend_key_text(&backend->key).text));
}

static void applied_find_health_problems(struct applied_state *applied,
					 const struct applied_service *service)
{
	static const char *const remedies[] = {
		[ON_SHORTAGE_ALL] = "all undrained ones serve",
		[ON_SHORTAGE_DROP] = "new flows are dropped",
		[ON_SHORTAGE_WITHDRAW] = "its VIPs are withdrawn",
		[ON_SHORTAGE_REJECT] = "new flows are rejected",
	};
	enum hb_family unchecked = service->unchecked_family;
	struct error err;

	if (service->config->single_primary)
		applied_find_primary_problems(applied, service);
	else if (service->planned->shortage)
		applied_add_problem(applied, true,
				    mem_format("%s: too few healthy backends, so %s", service->name,
					       remedies[service->config->on_shortage]));
	if (service->planned->handover_stalled)
		applied_add_problem(applied, true,
				    mem_format("%s: replaced backends still serve, to avert a "
					       "shortage; repair the new ones or add others",
					       service->name));
	if (check_validate_ca_file(service->config, NULL, &err))
		applied_add_problem(applied, true, mem_format("%s", err.text));
	if (unchecked)
		applied_add_problem(applied, true,
				    mem_format("%s: its IPv%d VIP is not checked, since this host "
					       "has no IPv%d address and gateway",
					       service->name, unchecked, unchecked));
}

void applied_revise_problems(struct applied_state *applied, const struct applied_service *before,
			     const struct applied_service *service)
{
	struct applied_state past = { .problems = json_object() };
	const char *line;
	json_t *general;

	applied_find_health_problems(&past, before);
	json_object_foreach(past.problems, line, general)
		json_object_del(applied->problems, line);
	json_decref(past.problems);
	applied_find_health_problems(applied, service);
}

void applied_note_offloads(struct applied_state *applied, const struct program *program,
			   const struct device_offloads_list *stuck)
{
	applied->offloads = json_object();
	array_for_each(each, stuck) {
		const struct hb_device_note *note = device_note_find(program, each->link->ifindex);
		const char *name = each->link->name;

		if (note && note->offloads)
			json_object_set_new(applied->offloads, name,
					    json_string(offloads_text(note->offloads, "").text));
		if (each->offloads)
			applied_add_problem(
				applied, true,
				mem_format(
					"%s: XDP loses traffic by %s, which its driver will not "
					"turn off; find a way to make \"ethtool -K %s %s\" work, "
					"or use another device",
					name, offloads_text(each->offloads, "").text, name,
					offloads_text(each->offloads, "off").text));
	}
}

/* The kernel has taken the tag off by the time that it runs generic XDP on a bond or bridge. */
static void applied_find_link_problems(struct applied_state *applied)
{
	const struct links *links = &applied->net.links;

	array_for_each(interface, &applied->interfaces) {
		const struct link *link = links_find(links, interface->name);
		const struct link *below = link && link->kind == LINK_VLAN
						   ? links_find_index(links, link->parent)
						   : NULL;
		const struct interface *other =
			below ? array_search(&applied->interfaces, below->name, text_order) : NULL;

		if (other && other->program && other->mode == XDP_MODE_GENERIC &&
		    (below->kind == LINK_BOND || below->kind == LINK_BRIDGE))
			applied_add_problem(
				applied, true,
				mem_format(
					"%s: generic XDP on %s takes its packets first, and sends "
					"them with the wrong tag; list only one of the two",
					interface->name, below->name));
	}
	if (applied->plan.unplaced_macs)
		applied_add_problem(
			applied, true,
			mem_format("frames for %zu of this host's MAC addresses are not "
				   "balanced, as it has too many; remove some macvlans",
				   applied->plan.unplaced_macs));
}

static void applied_find_rivals(struct applied_state *applied)
{
	array_for_each(vip, &applied->net.vip_links) {
		const bool is_source = array_has(&applied->net.lacked_sources, &vip->address);

		if (!vip->role || vip->verdict.rival != RIVAL_STRANGER)
			continue;
		applied_add_problem(
			applied, true,
			mem_format("%s %s: another host (%s) answers %s for it, %s; %s",
				   is_source ? "nat.source" : "VIP", addr_text(&vip->address).text,
				   mac_text(vip->verdict.rival_mac).text,
				   vip->address.family == HB_IPV6 ? "neighbour solicitation"
								  : "ARP",
				   vip->verdict.answers ? "and may draw its traffic away"
							: "so this balancer keeps quiet",
				   is_source ? "choose an address that no other host has"
					     : "take the address off that host or, if it is a "
					       "backend, run \"halbach doctor\" there"));
	}
}

void applied_find_problems(struct applied_state *applied)
{
	const struct config *config = &applied->model->running;
	struct error err;

	array_for_each(interface, &applied->interfaces)
		if (*interface->reason.text)
			applied_add_problem(applied, false,
					    mem_format("%s: %s: %s", interface->name,
						       interface_state_names[interface->state],
						       interface->reason.text));
	applied_find_link_problems(applied);
	applied_find_rivals(applied);
	array_for_each(source, &config->sources)
		if (!net_snapshot_has_address(&applied->net, source))
			applied_add_problem(applied, true,
					    mem_format("source: %s is not an address of this host; "
						       "routers may filter it",
						       addr_text(source).text));
	array_for_each(service, &applied->services) {
		applied_find_health_problems(applied, service);
		if (net_snapshot_check_vips(&applied->net, config, service->config, NULL, &err))
			applied_add_problem(applied, true, mem_format("%s", err.text));
		array_for_each(backend, &service->backends)
			if (backend->path_error && !backend->state->removing)
				applied_add_problem(applied, false,
						    mem_format("%s: backend %s: %s", service->name,
							       backend_key_text(&backend->key).text,
							       backend->path_error));
	}
}
