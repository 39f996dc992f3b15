// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/interfaces.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dataplane/objects.h"
#include "util/log.h"

#define LOCK_DIRECTORY "/run/halbach"
#define LOCK_PATH LOCK_DIRECTORY "/interfaces.lock"

const char *const interface_state_names[] = { "missing", "blocked", "detached", "attached" };

int interfaces_open(struct interfaces *interfaces, struct error *err)
{
	struct stat namespace;

	*interfaces = (struct interfaces){ .lock_fd = -1 };
	if (file_make_directory(LOCK_DIRECTORY, 0755, err))
		return -1;
	if (stat("/proc/self/ns/net", &namespace))
		return error_set(err, "cannot identify the network namespace: %m");
	interfaces->namespace = namespace.st_ino;
	interfaces->lock_fd = open(LOCK_PATH, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	return interfaces->lock_fd < 0 ? error_set(err, "cannot open %s: %m", LOCK_PATH) : 0;
}

void interfaces_close(struct interfaces *interfaces)
{
	if (interfaces->lock_fd >= 0)
		close(interfaces->lock_fd);
	free(interfaces->list.items);
}

/* Each link of each namespace is one byte of the lock file, which thus stays empty. */
static struct flock link_lock(const struct interfaces *interfaces, uint32_t ifindex, short type)
{
	return (struct flock){ .l_type = type,
			       .l_start = (off_t)((interfaces->namespace & UINT32_MAX) << 31 |
						  ifindex),
			       .l_len = 1 };
}

/* `command` takes the lock, or only tests it. */
static int link_claim(const struct interfaces *interfaces, const struct link *link, int command,
		      struct error *err)
{
	struct flock lock = link_lock(interfaces, link->ifindex, F_WRLCK);

	if (fcntl(interfaces->lock_fd, command, &lock) ||
	    (command == F_OFD_GETLK && lock.l_type != F_UNLCK))
		return error_set(err, "another halbachd is using %s", link->name);
	return 0;
}

static void link_release(const struct interfaces *interfaces, uint32_t ifindex)
{
	struct flock lock = link_lock(interfaces, ifindex, F_UNLCK);

	fcntl(interfaces->lock_fd, F_OFD_SETLK, &lock);
}

static bool config_has_interface(const struct config *config, const char *name)
{
	for (size_t i = 0; config && i < config->interfaces.count; i++)
		if (!strcmp(config->interfaces.items[i].text, name))
			return true;
	return false;
}

int interfaces_check(const struct interfaces *interfaces, const struct config *config,
		     const struct config *previous, const struct links *links, struct error *err)
{
	array_for_each(name, &config->interfaces) {
		const struct link *link = links_find(links, name->text);
		struct occupancy occupancy;

		if (config_has_interface(previous, name->text))
			continue;
		if (!link)
			return error_set(err, "there is no interface %s", name->text);
		if (link_claim(interfaces, link, F_OFD_GETLK, err) ||
		    attach_check(link, &occupancy, err))
			return -1;
	}
	return 0;
}

/* A link that the last daemon served, with the same maps, is this one's to release. */
static void interfaces_adopt_others(struct interfaces *interfaces, const struct config *config,
				    const struct links *links, uint32_t members_id)
{
	array_for_each(link, links) {
		struct occupancy occupancy;
		struct interface *interface;
		struct error ignored;

		if (config_has_interface(config, link->name) ||
		    attach_inspect(link, &occupancy, &ignored) ||
		    occupancy.members_id != members_id ||
		    link_claim(interfaces, link, F_OFD_SETLK, &ignored))
			continue;
		interface = array_push(&interfaces->list);
		memcpy(interface->name, link->name, sizeof(interface->name));
		interface->ifindex = link->ifindex;
	}
}

int interfaces_adopt(struct interfaces *interfaces, const struct config *config,
		     const struct links *links, uint32_t *program, struct error *err)
{
	uint32_t members_id = 0;
	bool usable = false;

	*program = 0;
	array_for_each(name, &config->interfaces) {
		const struct link *link = links_find(links, name->text);
		struct occupancy occupancy = { 0 };

		if (!link) {
			error_format(err, "there is no interface %s", name->text);
			continue;
		}
		if (link_claim(interfaces, link, F_OFD_SETLK, err))
			return -1;
		usable |= !attach_check(link, &occupancy, err);
		if (occupancy.occupant == OCCUPANT_OTHER_LAYOUT)
			return -1;
		if (occupancy.occupant == OCCUPANT_BALANCER && !*program) {
			*program = link->xdp_program;
			members_id = occupancy.members_id;
		}
	}
	if (members_id)
		interfaces_adopt_others(interfaces, config, links, members_id);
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
		log_line("%s: attached in %s mode", link->name, xdp_mode_name(link->xdp_mode));
	} else if (interface->state != INTERFACE_ATTACHED) {
		interface->reason = (struct error){ "" };
	}
	if (link->xdp_mode == XDP_MODE_GENERIC && !*interface->reason.text)
		error_format(&interface->reason, "generic mode is much slower than native");
	interface->state = INTERFACE_ATTACHED;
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
		log_line("%s: %s", interface->name, removed < 0 ? err.text : "detached");
	link_release(interfaces, interface->ifindex);
	interface->ifindex = interface->program = 0;
	interface->state = INTERFACE_MISSING;
}

static int interface_sync(const struct interfaces *interfaces, struct interface *interface,
			  struct links *links, int program_fd, enum xdp_mode mode)
{
	struct link *link = (struct link *)links_find(links, interface->name);

	if (interface->ifindex && (!link || link->ifindex != interface->ifindex))
		interface_release(interfaces, interface, links);
	if (!link)
		return error_set(&interface->reason, "there is no interface %s", interface->name);
	if (!link->xdp_program && interface->state >= INTERFACE_DETACHED) {
		interface_set_detached(interface);
		return 0;
	}
	if (!link_claim(interfaces, link, F_OFD_SETLK, &interface->reason)) {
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
