// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/exits.h"

#include <stdlib.h>

#include "daemon/events.h"
#include "dataplane/attach.h"

static void exits_add(struct exits *exits, const struct links *links, const struct hops *hops)
{
	array_for_each(hop, hops) {
		const struct link *base =
			links_base(links, links_find_index(links, hop->ifindex), NULL);

		if (base && base->ethernet && !hop->error && !hop->local)
			(void)array_intern(exits, &base->ifindex);
	}
}

/* Generic XDP can send by any device. */
static struct exits exits_needed(const struct survey *survey, const struct config *config)
{
	struct exits needed = { 0 };
	bool native = false;

	exits_add(&needed, &survey->links, &survey->backends);
	exits_add(&needed, &survey->links, &survey->ways);
	array_for_each(name, &config->interfaces) {
		const struct link *base =
			links_base(&survey->links, links_find(&survey->links, name->text), NULL);
		size_t at = base ? array_index(&needed, &base->ifindex) : needed.count;

		if (at < needed.count)
			array_remove(&needed, &needed.items[at]);
		native |= base && (config->xdp_mode ?: base->xdp_mode) != XDP_MODE_GENERIC;
	}
	needed.count *= native;
	return needed;
}

static struct link *exit_link(const struct survey *survey, uint32_t ifindex)
{
	return (struct link *)links_find_index(&survey->links, ifindex);
}

void exits_open(struct exits *exits, struct survey *survey, const struct config *config)
{
	struct exits needed = exits_needed(survey, config);
	struct error refusal;

	array_for_each(ifindex, &needed) {
		struct link *link = exit_link(survey, *ifindex);

		(void)array_intern(exits, ifindex);
		if (link->xdp_program)
			continue;
		if (attach_exit(link, &refusal))
			*array_push(&survey->dead_ends) = *ifindex;
		else
			event_note("interface", NULL,
				   "%s: attached a program that passes everything, so that XDP can "
				   "send by it",
				   link->name);
	}
	free(needed.items);
}

void exits_close_unused(struct exits *exits, struct survey *survey, const struct config *config,
			bool wanted)
{
	struct exits needed = wanted ? exits_needed(survey, config) : (struct exits){ 0 };

	array_for_each(ifindex, exits) {
		struct link *link = exit_link(survey, *ifindex);
		struct occupant occupant;
		struct error ignored;

		if (link && !array_has(&needed, ifindex) &&
		    !attach_inspect(link, &occupant, &ignored) && occupant.kind == OCCUPANT_EXIT)
			attach_remove(link, &ignored);
	}
	free(exits->items);
	*exits = needed;
}
