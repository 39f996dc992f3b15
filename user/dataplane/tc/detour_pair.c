// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/tc/detour_pair.h"

#include <stdio.h>
#include <string.h>

#include "dataplane/xdp/attach.h"
#include "dataplane/tc/filter.h"
#include "net/ethtool.h"
#include "net/veth.h"

#define NAME_STEM "halbach"

static const struct tc_kind delivering = { .program = "halbach_deliver" };

static struct short_text end_name(uint16_t number, bool loop)
{
	struct short_text name;

	snprintf(name.text, sizeof(name.text), NAME_STEM "%d", 2 * number + loop);
	return name;
}

static struct link *end_find(const struct links *links, uint16_t number, bool loop)
{
	return (struct link *)links_find(links, end_name(number, loop).text);
}

struct detour_pair detour_pair_find(const struct links *links, uint16_t number)
{
	struct detour_pair pair = { end_find(links, number, false), end_find(links, number, true) };

	if (pair.entry && pair.loop && pair.loop->kind == LINK_VETH &&
	    pair.loop->parent == pair.entry->ifindex && pair.loop->parent_namespace < 0)
		return pair;
	return (struct detour_pair){ 0 };
}

int detour_pair_number(const struct links *links, const struct link *link)
{
	if (!link || strncmp(link->name, NAME_STEM, strlen(NAME_STEM)) != 0)
		return -1;
	for (int number = 0; number < DETOUR_PAIRS; number++) {
		struct detour_pair pair = detour_pair_find(links, number);

		if (link == pair.entry || link == pair.loop)
			return number;
	}
	return -1;
}

int detour_pair_create(struct netlink *netlink, const struct links *links, struct error *err)
{
	for (int number = 0; number < DETOUR_PAIRS; number++)
		if (!end_find(links, number, false) && !end_find(links, number, true))
			return veth_create(netlink, end_name(number, false).text,
					   end_name(number, true).text, err)
				       ?: number;
	return error_set(err, "the names %s to %s are taken; rename those interfaces",
			 end_name(0, false).text, end_name(DETOUR_PAIRS - 1, true).text);
}

/* Segmentation goes off with checksums. Without GRO a veth takes no frames from XDP. */
static int entry_set_offloads(const struct link *entry, struct error *err)
{
	if ((offloads_read(entry->name) & (OFFLOAD_TX_CHECKSUM | OFFLOAD_GRO)) == OFFLOAD_GRO ||
	    (offloads_set(entry->name, OFFLOAD_TX_CHECKSUM, false) &&
	     offloads_set(entry->name, OFFLOAD_GRO, true)))
		return 0;
	return error_set(err,
			 "%s refuses a change of its offloads; try: ethtool -K %s tx off gro on",
			 entry->name, entry->name);
}

static int end_ready(struct netlink *netlink, const struct link *end, const struct program *program,
		     struct error *err)
{
	if (tc_filter_ensure(netlink, end->ifindex, &delivering,
			     program_tc_fd(program, delivering.program), err))
		return error_prefix(err, "%s", end->name);
	return veth_raise_silent(netlink, end, ETH_MAX_MTU, err);
}

/* Generic XDP would skip the frames that tc redirects. */
static int loop_attach(const struct links *links, struct link *loop, const struct program *program,
		       struct error *err)
{
	struct attached_prog attached;

	if (attach_inspect(loop, &attached, err))
		return -1;
	if (attached_is(&attached, program) && loop->xdp_mode == XDP_MODE_NATIVE)
		return 0;
	return attach_program(links, loop, program, (struct attach_opts){ .mode = XDP_MODE_NATIVE },
			      err);
}

int detour_pair_ready(struct netlink *netlink, const struct links *links, struct detour_pair pair,
		      const struct program *program, struct error *err)
{
	if (end_ready(netlink, pair.entry, program, err) ||
	    end_ready(netlink, pair.loop, program, err) || entry_set_offloads(pair.entry, err))
		return -1;
	return loop_attach(links, pair.loop, program, err);
}
