// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/interfaces.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/events.h"
#include "dataplane/objects.h"

const char *const interface_state_names[] = { "missing", "blocked", "detached", "attached" };

int interfaces_open(struct interfaces *interfaces, struct error *err)
{
	*interfaces = (struct interfaces){ 0 };
	return claims_open(&interfaces->claims, err);
}

void interfaces_close(struct interfaces *interfaces)
{
	claims_close(&interfaces->claims);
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

int interfaces_check(const struct interfaces *interfaces, const struct config *config,
		     const struct config *previous, const struct links *links, struct error *err)
{
	array_for_each(name, &config->interfaces) {
		const struct link *link = links_find(links, name->text);
		enum occupant occupant;

		if (config_has_interface(previous, name->text))
			continue;
		if (!link)
			return error_set(err, "there is no interface %s", name->text);
		if (claim_test(&interfaces->claims, link, err) ||
		    attach_check(link, &occupant, err))
			return -1;
	}
	return 0;
}

/* Links that the last daemon served, and that are no longer wanted, are this one's to release. */
static void interfaces_adopt_dropped(struct interfaces *interfaces, const struct config *config,
				     const struct config *previous, const struct links *links,
				     uint32_t *program)
{
	array_for_each(link, links) {
		enum occupant occupant;
		struct interface *interface;
		struct error ignored;

		if (config_has_interface(config, link->name) ||
		    !config_has_interface(previous, link->name) ||
		    attach_inspect(link, &occupant, &ignored) || occupant != OCCUPANT_BALANCER ||
		    claim_take(&interfaces->claims, link, &ignored))
			continue;
		interface = array_push(&interfaces->list);
		memcpy(interface->name, link->name, sizeof(interface->name));
		interface->ifindex = link->ifindex;
		*program = *program ?: link->xdp_program;
	}
}

int interfaces_adopt(struct interfaces *interfaces, const struct config *config,
		     const struct config *previous, const struct links *links, uint32_t *program,
		     struct error *err)
{
	bool usable = false;

	*program = 0;
	array_for_each(name, &config->interfaces) {
		const struct link *link = links_find(links, name->text);
		enum occupant occupant = OCCUPANT_NONE;

		if (!link) {
			error_format(err, "there is no interface %s", name->text);
			continue;
		}
		if (claim_take(&interfaces->claims, link, err))
			return -1;
		usable |= !attach_check(link, &occupant, err);
		if (occupant == OCCUPANT_OTHER_LAYOUT)
			return -1;
		if (occupant == OCCUPANT_BALANCER && !*program)
			*program = link->xdp_program;
	}
	interfaces_adopt_dropped(interfaces, config, previous, links, program);
	return usable ? 0 : -1;
}

static void interface_set_detached(struct interface *interface)
{
	interface->state = INTERFACE_DETACHED;
	interface->program = 0;
	error_format(&interface->reason, "the program was taken off; attach it with ip link, or "
					 "restart halbachd, to resume");
}

static int interface_attach(struct interface *interface, struct link *link, int program_fd,
			    enum xdp_mode mode)
{
	if (link->xdp_program != program_id(program_fd) ||
	    (mode != XDP_MODE_AUTO && mode != link->xdp_mode)) {
		if (attach_program(link, program_fd, mode, &interface->reason))
			return -1;
		event_note("interface", NULL, "%s: attached in %s mode", link->name,
			   xdp_mode_name(link->xdp_mode));
	} else if (interface->state != INTERFACE_ATTACHED) {
		interface->reason = (struct error){ "" };
	}
	if (link->xdp_mode == XDP_MODE_GENERIC && !*interface->reason.text)
		error_format(&interface->reason, "generic mode is much slower than native");
	interface->state = INTERFACE_ATTACHED;
	interface->was_attached = true;
	interface->mode = link->xdp_mode;
	interface->program = link->xdp_program;
	return 0;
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
	int removed = link ? attach_remove(link, &err) : 0;

	if (removed)
		event_note("interface", NULL, "%s: %s", interface->name,
			   removed < 0 ? err.text : "detached");
	claim_release(&interfaces->claims, interface->ifindex);
	interface->ifindex = interface->program = 0;
	interface->state = INTERFACE_MISSING;
	interface->was_attached = false;
}

static int interface_sync(const struct interfaces *interfaces, struct interface *interface,
			  struct links *links, int program_fd, enum xdp_mode mode)
{
	struct link *link = (struct link *)links_find(links, interface->name);

	if (interface->ifindex && (!link || link->ifindex != interface->ifindex))
		interface_release(interfaces, interface, links);
	if (!link)
		return error_set(&interface->reason, "there is no interface %s", interface->name);
	if (!link->xdp_program && interface->was_attached) {
		interface_set_detached(interface);
		return 0;
	}
	if (!claim_take(&interfaces->claims, link, &interface->reason)) {
		interface->ifindex = link->ifindex;
		if (!interface_attach(interface, link, program_fd, mode))
			return 0;
	}
	interface->state = INTERFACE_BLOCKED;
	interface->program = 0;
	return -1;
}

int interfaces_sync(struct interfaces *interfaces, const struct config *config,
		    const struct config *previous, struct links *links, int program_fd,
		    struct error *err)
{
	size_t kept = 0;

	array_sort(&interfaces->list, text_order);
	array_for_each(name, &config->interfaces) {
		struct interface *interface =
			array_search(&interfaces->list, name->text, text_order)
				?: array_insert(&interfaces->list, name->text, text_order);

		memcpy(interface->name, name->text, sizeof(interface->name));
		if (!interface_sync(interfaces, interface, links, program_fd, config->xdp_mode))
			continue;
		if (!config_has_interface(previous, name->text) ||
		    (interface->state == INTERFACE_BLOCKED &&
		     previous->xdp_mode != config->xdp_mode)) {
			*err = interface->reason;
			return -1;
		}
	}
	array_for_each(interface, &interfaces->list) {
		if (config_has_interface(config, interface->name))
			interfaces->list.items[kept++] = *interface;
		else
			interface_release(interfaces, interface, links);
	}
	interfaces->list.count = kept;
	return 0;
}

int interfaces_detach(struct interfaces *interfaces, struct links *links, struct error *err)
{
	array_for_each(interface, &interfaces->list) {
		struct link *link = link_by_index(links, interface->ifindex);

		if (!link || interface->state != INTERFACE_ATTACHED)
			continue;
		if (attach_remove(link, err) < 0)
			return -1;
		interface_set_detached(interface);
	}
	return 0;
}
