// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/interfaces.h"

#include <stdlib.h>
#include <string.h>

#include "dataplane/tc/detour_pair.h"
#include "net/drivers.h"
#include "reconcile/link_offloads.h"
#include "util/events.h"

const char *const interface_state_names[] = { "missing", "blocked", "detached", "attached" };

int interfaces_open(struct interfaces *interfaces, struct error *err)
{
	*interfaces = (struct interfaces){ 0 };
	return iface_locks_open(&interfaces->locks, err);
}

void interfaces_close(struct interfaces *interfaces)
{
	iface_locks_close(&interfaces->locks);
	free(interfaces->list.items);
}

static bool config_has_interface(const struct config *config, const char *name)
{
	if (!config)
		return false;
	array_for_each(listed, &config->interfaces)
		if (!strcmp(listed->text, name))
			return true;
	return false;
}

static struct link *link_for(const struct links *links, const char *name)
{
	return links_base(links, links_find(links, name), NULL);
}

int interfaces_check(const struct interfaces *interfaces, const struct config *config,
		     const struct config *previous, const struct links *links, struct error *err)
{
	array_for_each(name, &config->interfaces) {
		const struct link *link = link_for(links, name->text);
		struct attached_prog attached;

		if (config_has_interface(previous, name->text))
			continue;
		if (!link)
			return error_set(err, "there is no interface %s", name->text);
		if (detour_pair_number(links, link) >= 0)
			return error_set(err,
					 "%s is Halbach's own, for NAT; list the interfaces that "
					 "clients' packets come in on",
					 name->text);
		if (iface_lock_test(&interfaces->locks, link, err) ||
		    attach_check(link, &attached, err))
			return -1;
	}
	return 0;
}

/* An upgrade that was cut short leaves two programs. The newer has all that the older has. */
static void attached_keep_newest(struct attached_prog *newest, const struct attached_prog *attached)
{
	if (attached->kind == ATTACHED_BALANCER && attached->layout > newest->layout)
		*newest = *attached;
}

/* Such a link is this daemon's to release, if it has the program. */
static void interfaces_adopt_unwanted(struct interfaces *interfaces, const struct config *config,
				      const char *name, const struct links *links,
				      struct attached_prog *newest)
{
	const struct link *link = link_for(links, name);
	struct interface *interface;
	struct attached_prog attached;
	struct error ignored;

	array_for_each(known, &interfaces->list)
		if (!strcmp(known->name, name))
			return;
	if (!link || config_has_interface(config, name) ||
	    attach_inspect(link, &attached, &ignored) || attached.kind != ATTACHED_BALANCER ||
	    iface_lock_take(&interfaces->locks, link, &ignored))
		return;
	interface = array_push(&interfaces->list);
	memcpy(interface->name, name, sizeof(interface->name));
	interface->ifindex = link->ifindex;
	attached_keep_newest(newest, &attached);
}

/* Those that the last daemon served: also the bridge below a VLAN, where 0.1.0 put the program. */
static void interfaces_adopt_dropped(struct interfaces *interfaces, const struct config *config,
				     const struct config *previous, const struct links *links,
				     struct attached_prog *newest)
{
	for (size_t i = 0; previous && i < previous->interfaces.count; i++) {
		const char *name = previous->interfaces.items[i].text;
		const struct link *link = link_for(links, name);
		const struct link *below = link && link->kind == LINK_VLAN
						   ? links_find_index(links, link->parent)
						   : NULL;

		interfaces_adopt_unwanted(interfaces, config, name, links, newest);
		if (below && below->kind == LINK_BRIDGE)
			interfaces_adopt_unwanted(interfaces, config, below->name, links, newest);
	}
}

int interfaces_adopt(struct interfaces *interfaces, const struct config *config,
		     const struct config *previous, const struct links *links, uint32_t *program,
		     struct error *err)
{
	struct attached_prog newest = { .kind = ATTACHED_NONE };
	bool usable = false;

	array_for_each(name, &config->interfaces) {
		const struct link *link = link_for(links, name->text);
		struct attached_prog attached = { .kind = ATTACHED_NONE };

		if (!link) {
			error_format(err, "there is no interface %s", name->text);
			continue;
		}
		if (iface_lock_take(&interfaces->locks, link, err))
			return -1;
		usable |= !attach_check(link, &attached, err);
		if (attached.kind == ATTACHED_OTHER_LAYOUT)
			return -1;
		attached_keep_newest(&newest, &attached);
	}
	interfaces_adopt_dropped(interfaces, config, previous, links, &newest);
	*program = newest.program;
	return usable ? 0 : -1;
}

static void interface_set_detached(struct interface *interface)
{
	interface->state = INTERFACE_DETACHED;
	interface->program = 0;
	error_format(&interface->reason, "the program was taken off; attach it with ip link, or "
					 "restart halbachd, to resume");
}

/* Takes over `changes`, and adds them to `lines` unless that is null. */
static void changes_note(json_t *changes, json_t *lines)
{
	const json_t *line;
	size_t i;

	json_array_foreach(changes, i, line)
		event_note("interface", NULL, "%s", json_string_value(line));
	json_array_extend(lines, changes);
	json_decref(changes);
}

/* Some drivers refuse native XDP until this is done. */
static void link_ready_offloads(const struct links *links, const struct link *link,
				const struct program *program)
{
	struct device_offloads_list list = { 0 };
	json_t *changes = json_array();

	link_offloads_list(&list, links, link, XDP_MODE_AUTO);
	device_offloads_turn_off(program, &list, changes);
	changes_note(changes, NULL);
	free(list.items);
}

/* By what is known of its driver, or by the packets that it has dropped. */
static bool link_lacks_headroom(const struct links *links, const struct link *link,
				const struct program *program)
{
	array_for_each(port, links) {
		struct driver_info driver;

		if (!link_is_port(port, link))
			continue;
		if (link->xdp_program && link->xdp_mode == XDP_MODE_NATIVE &&
		    __atomic_compare_exchange_n(&program->globals->short_of_headroom,
						&(uint32_t){ port->ifindex }, 0, false,
						__ATOMIC_RELAXED, __ATOMIC_RELAXED))
			return true;
		driver = link->xdp_program ? (struct driver_info){ .name = "" }
					   : driver_read(port->name);
		if (driver_lacks_headroom(&driver))
			return true;
	}
	return false;
}

/* Generic XDP always has headroom. The mode of a dispatcher is not Halbach's to change. */
static enum xdp_mode interface_choose_mode(struct interface *interface, const struct links *links,
					   const struct link *link,
					   const struct attached_prog *attached,
					   const struct program *program, enum xdp_mode configured)
{
	struct hb_device_note *note = device_note_open(program, link->ifindex);
	bool lacks = link_lacks_headroom(links, link, program) && !attached->shared;

	if (note)
		note->lacks_headroom = !configured && (note->lacks_headroom || lacks);
	interface->lacks_headroom = note && note->lacks_headroom;
	return interface->lacks_headroom ? XDP_MODE_GENERIC : configured;
}

static int interface_attach(struct interface *interface, const struct links *links,
			    struct link *link, struct attached_prog attached,
			    const struct program *program, struct attach_opts attach_opts)
{
	if (!attached_is(&attached, program) ||
	    (attach_opts.mode != XDP_MODE_AUTO && attach_opts.mode != link->xdp_mode) ||
	    (attach_opts.shared && !attached.shared)) {
		if (attach_program(links, link, program, attach_opts, &interface->reason) ||
		    attach_inspect(link, &attached, &interface->reason))
			return -1;
		event_note("interface", NULL, "%s: attached in %s mode%s", link->name,
			   xdp_mode_name(link->xdp_mode),
			   attached.shared ? ", under libxdp's dispatcher" : "");
	} else if (interface->state != INTERFACE_ATTACHED) {
		interface->reason = (struct error){ "" };
	}
	if (interface->lacks_headroom)
		error_format(&interface->reason, "generic mode, since in native mode its driver "
						 "leaves no headroom for a tunnel's headers");
	if (link->xdp_mode == XDP_MODE_GENERIC && !*interface->reason.text)
		error_format(&interface->reason, "generic mode is much slower than native; %s",
			     attach_opts.mode ? "xdp.mode asks for it"
					      : "it was in that mode already");
	interface->state = INTERFACE_ATTACHED;
	interface->was_attached = true;
	interface->mode = link->xdp_mode;
	interface->program = attached.program;
	interface->shared = attached.shared;
	return 0;
}

/* Several VLANs of one device have one program. */
static bool interface_has_sibling(const struct interfaces *interfaces,
				  const struct interface *interface)
{
	array_for_each(other, &interfaces->list)
		if (other != interface && other->ifindex == interface->ifindex)
			return true;
	return false;
}

static struct link *link_by_index(struct links *links, uint32_t ifindex)
{
	return (struct link *)links_find_index(links, ifindex);
}

/* Lets go of the link, which may be gone or renamed. */
static void interface_release(const struct interfaces *interfaces, struct interface *interface,
			      struct links *links)
{
	struct link *link = link_by_index(links, interface->ifindex);
	struct error err;
	bool last = !interface_has_sibling(interfaces, interface);
	int removed = link && last ? attach_remove(links, link, &err) : 0;

	if (removed)
		event_note("interface", NULL, "%s: %s", interface->name,
			   removed < 0 ? err.text : "detached");
	if (last)
		iface_lock_release(&interfaces->locks, interface->ifindex);
	interface->ifindex = interface->program = 0;
	interface->state = INTERFACE_MISSING;
	interface->was_attached = false;
}

/* Many drivers refuse with a bare errno. */
static void interface_add_advice(struct interface *interface, const struct links *links,
				 const struct link *link)
{
	char *advice = drivers_advice(links, link);
	struct error refusal = interface->reason;

	if (advice)
		error_format(&interface->reason, "%s; %s", refusal.text, advice);
	free(advice);
}

static int interface_sync_base(const struct interfaces *interfaces, struct interface *interface,
			       struct links *links, struct link *link,
			       const struct program *program, struct attach_opts attach_opts)
{
	struct attached_prog attached;
	struct error err;

	if (interface->ifindex && (!link || link->ifindex != interface->ifindex))
		interface_release(interfaces, interface, links);
	if (!link)
		return error_set(&interface->reason, "there is no interface %s", interface->name);
	/* As when descriptors run out: what is attached stays as it is. */
	if (attach_inspect(link, &attached, &err))
		return interface->state == INTERFACE_ATTACHED
			       ? 0
			       : error_set(&interface->reason, "%s", err.text);
	if (attached.kind == ATTACHED_NONE && interface->was_attached) {
		interface_set_detached(interface);
		return 0;
	}
	if (!iface_lock_take(&interfaces->locks, link, &interface->reason)) {
		interface->ifindex = link->ifindex;
		if (attached.kind != ATTACHED_FOREIGN && link->xdp_mode != XDP_MODE_NATIVE &&
		    interface->state != INTERFACE_ATTACHED)
			link_ready_offloads(links, link, program);
		attach_opts.mode = interface_choose_mode(interface, links, link, &attached, program,
							 attach_opts.mode);
		if (!interface_attach(interface, links, link, attached, program, attach_opts))
			return 0;
	}
	if (attach_opts.mode == XDP_MODE_NATIVE && attached.kind != ATTACHED_FOREIGN)
		interface_add_advice(interface, links, link);
	interface->state = INTERFACE_BLOCKED;
	interface->program = 0;
	return -1;
}

/* Generic XDP on a bond would neither see a VLAN's tag nor lose it, so it runs on the VLAN. */
static int interface_sync(const struct interfaces *interfaces, struct interface *interface,
			  struct links *links, const struct program *program,
			  struct attach_opts attach_opts)
{
	struct link *listed = (struct link *)links_find(links, interface->name);
	bool on_vlan = listed && listed->kind == LINK_VLAN && interface->ifindex == listed->ifindex;
	const struct link *parent = on_vlan ? links_find_index(links, listed->parent) : NULL;
	struct link *base;

	if (parent && parent->kind != LINK_BRIDGE && attach_opts.mode == XDP_MODE_NATIVE &&
	    interface->state == INTERFACE_ATTACHED) {
		interface_release(interfaces, interface, links);
		on_vlan = false;
	}
	base = on_vlan ? listed : link_for(links, interface->name);
	if (interface_sync_base(interfaces, interface, links, base, program, attach_opts))
		return -1;
	if (base == listed || base->kind != LINK_BOND || !interface->program ||
	    interface->mode != XDP_MODE_GENERIC)
		return 0;
	return interface_sync_base(interfaces, interface, links, listed, program, attach_opts);
}

/* Such a program goes on forwarding, but no drain or failover would ever reach it. */
static bool link_has_earlier_layout(const struct link *link)
{
	struct attached_prog attached;
	struct error ignored;

	return link && !attach_inspect(link, &attached, &ignored) &&
	       attached.kind == ATTACHED_BALANCER && attached.layout != HB_LAYOUT_VERSION;
}

int interfaces_attach(struct interfaces *interfaces, const struct config *config,
		      const struct config *previous, struct links *links,
		      const struct program *program, struct error *err)
{
	const struct attach_opts attach_opts = { config->xdp_mode, config->xdp_shared };

	array_sort(&interfaces->list, text_order);
	array_for_each(name, &config->interfaces) {
		struct interface *interface =
			array_search(&interfaces->list, name->text, text_order)
				?: array_insert(&interfaces->list, name->text, text_order);

		memcpy(interface->name, name->text, sizeof(interface->name));
		if (!interface_sync(interfaces, interface, links, program, attach_opts))
			continue;
		if (!config_has_interface(previous, name->text) ||
		    link_has_earlier_layout(link_for(links, name->text)) ||
		    (interface->state == INTERFACE_BLOCKED &&
		     (previous->xdp_mode != config->xdp_mode ||
		      previous->xdp_shared != config->xdp_shared))) {
			*err = interface->reason;
			return -1;
		}
	}
	return 0;
}

void interfaces_release_others(struct interfaces *interfaces, const struct config *config,
			       struct links *links)
{
	for (size_t i = interfaces->list.count; i-- > 0;) {
		struct interface *interface = &interfaces->list.items[i];

		if (config_has_interface(config, interface->name))
			continue;
		interface_release(interfaces, interface, links);
		array_remove(&interfaces->list, interface);
	}
}

/* With `xdp.mode: auto` no later pass would change the mode back, and none ever ends sharing. */
static void interface_put_back(struct interface *interface, const struct interface *before,
			       struct links *links, const struct program *program)
{
	struct link *link = link_by_index(links, before->ifindex);
	struct error err;

	if (!link || before->state != INTERFACE_ATTACHED || interface->ifindex != before->ifindex ||
	    (link->xdp_mode == before->mode && interface->shared == before->shared))
		return;
	if ((interface->shared != before->shared && attach_remove(links, link, &err) < 0) ||
	    attach_program(links, link, program,
			   (struct attach_opts){ before->mode, before->shared }, &err))
		event_note("interface", NULL, "%s: cannot be put back as it was: %s",
			   interface->name, err.text);
	else
		*interface = *before;
}

void interfaces_put_back(struct interfaces *interfaces, const struct config *config,
			 const struct interface_list *before, struct links *links,
			 const struct program *program)
{
	interfaces_release_others(interfaces, config, links);
	array_for_each(interface, &interfaces->list) {
		const struct interface *earlier =
			before ? array_search(before, interface->name, text_order) : NULL;

		if (earlier)
			interface_put_back(interface, earlier, links, program);
	}
}

int interfaces_detach(struct interfaces *interfaces, struct links *links, struct error *err)
{
	array_for_each(interface, &interfaces->list) {
		struct link *link = link_by_index(links, interface->ifindex);

		if (!link || interface->state != INTERFACE_ATTACHED)
			continue;
		if (attach_remove(links, link, err) < 0)
			return -1;
		interface_set_detached(interface);
	}
	return 0;
}

struct device_offloads_list interfaces_sync_offloads(const struct interfaces *interfaces,
						     const struct links *links,
						     const struct program *program, json_t *lines)
{
	struct device_offloads_list wanted = { 0 };
	json_t *changes = json_array();

	array_for_each(interface, &interfaces->list) {
		const struct link *link = links_find_index(links, interface->ifindex);

		/* One that its driver refuses is tried again, which must not reset the link. */
		if (link && (interface->state == INTERFACE_ATTACHED ||
			     (interface->state == INTERFACE_BLOCKED && !link->xdp_program)))
			link_offloads_list(&wanted, links, link,
					   interface->program ? interface->mode : XDP_MODE_AUTO);
	}
	device_offloads_restore(program, links, &wanted, changes);
	device_offloads_turn_off(program, &wanted, changes);
	changes_note(changes, lines);
	return wanted;
}

bool interfaces_are_wanted(const struct interfaces *interfaces)
{
	array_for_each(interface, &interfaces->list)
		if (interface->state == INTERFACE_ATTACHED)
			return true;
	return !interfaces->list.count;
}
