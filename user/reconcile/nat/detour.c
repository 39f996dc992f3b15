// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/nat/detour.h"

#include <stdlib.h>

#include "dataplane/xdp/attach.h"
#include "dataplane/tc/detour_pair.h"
#include "net/veth.h"
#include "util/events.h"

static uint32_t link_serial(const struct link *link)
{
	struct attached_prog attached;
	struct error ignored;

	return attach_inspect(link, &attached, &ignored) ? 0 : attached.serial;
}

/* Another daemon may run, or may have stopped and left its program forwarding. */
static bool loop_is_abandoned(const struct links *links, const struct iface_locks *locks,
			      const struct link *loop)
{
	uint32_t serial = link_serial(loop);
	struct error ignored;

	array_for_each(link, links)
		if (iface_lock_test(locks, link, &ignored) ||
		    (serial && link != loop && link_serial(link) == serial))
			return false;
	return true;
}

void detour_adopt(struct detour *detour, struct netlink *netlink, const struct links *links,
		  const struct iface_locks *locks, const struct program *program)
{
	struct error err;

	if (program) {
		detour->loop = program->globals->nat.loop_ifindex;
		detour->pair = program->globals->nat.pair_number;
	}
	for (int number = 0; number < DETOUR_PAIRS; number++) {
		const struct link *loop = detour_pair_find(links, number).loop;

		if (loop && loop->ifindex != detour->loop &&
		    loop_is_abandoned(links, locks, loop) &&
		    detour_remove(netlink, links, number, &err))
			event_note("interface", NULL, "%s", err.text);
	}
	for (size_t i = 0; detour->loop && i < links->count; i++)
		*array_push(&detour->devices) =
			(struct detour_device){ links->items[i].ifindex,
						.hooks = DETOUR_INGRESS | DETOUR_EGRESS };
}

/* Whether the pair with its number is still the one that it made. */
static bool detour_has_pair(const struct detour *detour, const struct links *links)
{
	const struct link *loop = detour_pair_find(links, detour->pair).loop;

	return loop && loop->ifindex == detour->loop;
}

static int detour_remove_filters(struct detour *detour, struct netlink *netlink,
				 const struct detour_devices *needs, struct error *err)
{
	for (size_t i = detour->devices.count; i-- > 0;) {
		struct detour_device *device = &detour->devices.items[i];
		const struct detour_device *needed = detour_devices_find(needs, device->ifindex);
		uint32_t kept = needed ? needed->hooks : 0;

		if (detour_device_close(netlink, device->ifindex, device->hooks & ~kept,
					detour->pair, err))
			return -1;
		device->hooks &= kept;
		if (!needed)
			array_remove(&detour->devices, device);
	}
	return 0;
}

/* Brings `links` up to date. Filters go by their pair's number, so those of another must go. */
static int detour_make_pair(struct detour *detour, struct netlink *netlink, struct links *links,
			    struct error *err)
{
	int number = detour_pair_create(netlink, links, err);
	struct detour_pair pair;

	if (number < 0 || links_read(netlink, links, err) ||
	    (number != detour->pair &&
	     detour_remove_filters(detour, netlink, &(struct detour_devices){ 0 }, err)))
		return -1;
	pair = detour_pair_find(links, number);
	if (!pair.loop)
		return error_set(err, "something removed or renamed its new veth pair");
	detour->pair = number;
	detour->loop = pair.loop->ifindex;
	event_note("interface", NULL, "%s, %s: made for NAT to places that XDP cannot reach",
		   pair.entry->name, pair.loop->name);
	return 0;
}

static int detour_open_pair(struct detour *detour, struct netlink *netlink, struct links *links,
			    const struct program *program, struct error *err)
{
	struct hb_nat *nat = &program->globals->nat;
	struct detour_pair pair;

	if (!detour_has_pair(detour, links) && detour_make_pair(detour, netlink, links, err))
		return -1;
	pair = detour_pair_find(links, detour->pair);
	if (detour_pair_ready(netlink, links, pair, program, err))
		return -1;
	nat->pair_number = detour->pair;
	nat->entry_ifindex = pair.entry->ifindex;
	nat->loop_ifindex = pair.loop->ifindex;
	return 0;
}

/* One device that fails keeps no other from working. */
static int detour_open_devices(struct detour *detour, struct netlink *netlink,
			       const struct links *links, const struct detour_devices *needs,
			       const struct program *program, struct error *err)
{
	int result = 0;

	array_for_each(device, needs) {
		const struct link *link = links_find_index(links, device->ifindex);
		struct error failure;

		if (!link)
			continue;
		detour_devices_add(&detour->devices, device->ifindex, device->hooks);
		if (detour_device_open(netlink, link, device->hooks, detour->pair, program,
				       &failure) &&
		    result >= 0) {
			*err = failure;
			result = device->optional ? 1 : -1;
		}
	}
	return result;
}

/* The links are read anew, because an earlier call in the same pass may have changed them. */
int detour_open(struct detour *detour, struct netlink *netlink, const struct detour_devices *needs,
		const struct program *program, struct error *err)
{
	struct links links = { 0 };
	int result;

	if (!needs->count)
		return 0;
	if (links_read(netlink, &links, err) ||
	    detour_open_pair(detour, netlink, &links, program, err))
		result = -1;
	else
		result = detour_open_devices(detour, netlink, &links, needs, program, err);
	if (result)
		(void)error_prefix(err, "NAT cannot reach this host, its bridges, or interfaces "
					"that are unlisted or run generic XDP");
	free(links.items);
	return result;
}

static int detour_remove_pair(struct detour *detour, struct netlink *netlink,
			      const struct program *program, struct error *err)
{
	struct links links = { 0 };
	int result = links_read(netlink, &links, err);

	program->globals->nat.loop_ifindex = 0;
	if (!result && detour_has_pair(detour, &links))
		result = veth_delete(netlink, links_find_index(&links, detour->loop), err);
	if (!result)
		detour->loop = 0;
	free(links.items);
	return result;
}

int detour_close_unused(struct detour *detour, struct netlink *netlink,
			const struct detour_devices *needs, const struct program *program,
			struct error *err)
{
	if (!detour->loop)
		return 0;
	detour_devices_forget_others(program, needs);
	if (detour_remove_filters(detour, netlink, needs, err) ||
	    (!needs->count && detour_remove_pair(detour, netlink, program, err)))
		return error_prefix(err, "cannot remove what NAT no longer needs");
	return 0;
}
