// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>

#include "cli/client.h"
#include "cli/handover.h"
#include "dataplane/xdp/attach.h"
#include "dataplane/device_changes.h"
#include "dataplane/xdp/iface_lock.h"
#include "dataplane/nat/port_notes.h"
#include "dataplane/tc/detour_devices.h"
#include "dataplane/tc/detour_pair.h"
#include "dataplane/tc/probe_prog.h"
#include "net/announced_routes.h"
#include "net/multicast.h"

/* A daemon that does not answer may simply have another socket. */
static int links_are_unclaimed(const struct links *links, struct error *err)
{
	struct iface_locks locks;
	int result = iface_locks_open(&locks, err);

	for (size_t i = 0; i < links->count && !result; i++)
		if (iface_lock_test(&locks, &links->items[i], err))
			result = error_set(err,
					   "a halbachd is using %s, but not this socket; name its "
					   "socket with --socket, or stop it first",
					   links->items[i].name);
	iface_locks_close(&locks);
	return result;
}

/* The programs that know of changed offloads. Their maps outlast them while they are open. */
struct programs {
	struct program **items;
	size_t count;
};

static struct programs programs_adopt(const struct links *links)
{
	struct programs programs = { 0 };

	array_for_each(link, links) {
		struct attached_prog attached;
		struct program *program;
		struct error ignored;

		if (!attach_inspect(link, &attached, &ignored) &&
		    attached.kind == ATTACHED_BALANCER &&
		    (program = program_adopt(attached.program, &ignored)))
			*array_push(&programs) = program;
	}
	return programs;
}

/* The filters of the first may have outlived their pair. It brings `links` up to date. */
static int detach_detours(struct netlink *netlink, struct links *links, json_t *changes,
			  struct error *err)
{
	for (int number = 0; number < DETOUR_PAIRS; number++) {
		struct detour_pair pair = detour_pair_find(links, number);

		if ((pair.loop || !number) && detour_remove(netlink, links, number, err))
			return -1;
		if (pair.loop)
			json_array_append_new(
				changes,
				json_sprintf("%s, %s: removed", pair.entry->name, pair.loop->name));
	}
	return links_read(netlink, links, err);
}

static int detach_links(struct netlink *netlink, struct links *links,
			const struct addresses *addresses, json_t *changes, struct error *err)
{
	int withdrawn = announced_routes_withdraw(netlink, 0, err);

	if (withdrawn < 0)
		return -1;
	if (withdrawn)
		json_array_append_new(changes, json_sprintf("%d routes withdrawn", withdrawn));
	if (detach_detours(netlink, links, changes, err))
		return -1;
	array_for_each(link, links) {
		int removed = attach_remove(links, link, err);

		if (removed < 0 || probe_prog_detach(netlink, link->ifindex, err) ||
		    multicast_join(netlink, addresses, link->ifindex, NULL, 0, err))
			return -1;
		if (removed)
			json_array_append_new(changes, json_sprintf("%s: detached", link->name));
	}
	return 0;
}

static int detach_and_restore(struct netlink *netlink, struct links *links,
			      const struct addresses *addresses, json_t *changes, struct error *err)
{
	struct programs programs = programs_adopt(links);
	int result = detach_links(netlink, links, addresses, changes, err);

	array_for_each(program, &programs) {
		if (!result) {
			device_offloads_restore(*program, links, NULL, changes);
			result = port_notes_release(*program, changes, err);
		}
		program_close(*program);
	}
	free(programs.items);
	return result;
}

static json_t *detach_without_daemon(struct error *err)
{
	struct netlink *netlink = netlink_open(err);
	struct addresses addresses = { 0 };
	json_t *changes = json_array();
	struct links links = { 0 };
	json_t *reply = NULL;

	if (netlink && !links_read(netlink, &links, err) && !links_are_unclaimed(&links, err) &&
	    !addresses_read(netlink, &addresses, err) &&
	    !detach_and_restore(netlink, &links, &addresses, changes, err))
		reply = json_pack("{sb sO s[]}", "changed", json_array_size(changes) > 0, "changes",
				  changes, "warnings");
	json_decref(changes);
	free(addresses.items);
	free(links.items);
	netlink_close(netlink);
	return reply;
}

static enum exit_status detach_run(struct invocation *call)
{
	bool absent = false;
	bool withdrew = handover_begin(call);
	json_t *reply = client_call(call, (struct api_call){ "POST", "detach", .absent = &absent });

	if (withdrew)
		handover_end(call);
	return client_show(call, absent ? detach_without_daemon(&call->err) : reply,
			   client_print_changes);
}

const struct command detach_commands[] = {
	{ "detach", "", "Withdraw, and take the program off; needs no daemon", .run = detach_run },
	{ 0 },
};
