// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/egress.h"

#include <stdlib.h>

#include "dataplane/attach.h"
#include "util/events.h"

static void exits_add(struct exits *exits, const struct links *links, const struct hops *hops)
{
	array_for_each(hop, hops) {
		const struct link *base =
			links_base(links, links_find_index(links, hop->ifindex), NULL);

		if (base && base->ethernet && !hop->error && !hop->local)
			(void)array_intern(exits, &base->ifindex);
	}
}

static bool exits_are_native(const struct survey *survey, const struct config *config)
{
	array_for_each(name, &config->interfaces) {
		const struct link *base =
			links_base(&survey->links, links_find(&survey->links, name->text), NULL);

		if (base && (config->xdp_mode ?: base->xdp_mode) != XDP_MODE_GENERIC)
			return true;
	}
	return false;
}

/* Generic XDP can send by any device. */
static struct exits exits_needed(const struct survey *survey, const struct config *config)
{
	struct exits needed = { 0 };

	if (exits_are_native(survey, config)) {
		exits_add(&needed, &survey->links, &survey->backends);
		exits_add(&needed, &survey->links, &survey->ways);
	}
	return needed;
}

static bool exit_is_listed(const struct survey *survey, const struct config *config,
			   const struct link *link)
{
	array_for_each(name, &config->interfaces)
		if (links_base(&survey->links, links_find(&survey->links, name->text), NULL) ==
		    link)
			return true;
	return false;
}

void exits_adopt(struct exits *exits, const struct links *links, const struct claims *claims)
{
	struct occupant occupant;
	struct error ignored;

	array_for_each(link, links)
		if (claim_test(claims, link, &ignored))
			return;
	array_for_each(link, links)
		if (!attach_inspect(link, &occupant, &ignored) && occupant.kind == OCCUPANT_EXIT)
			*array_push(exits) = link->ifindex;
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
		/* A veth needs nothing but its peer's NAPI. */
		if (link->xdp_mode == XDP_MODE_GENERIC && link->xdp_program &&
		    link->kind != LINK_VETH &&
		    !(config->xdp_mode == XDP_MODE_NATIVE && exit_is_listed(survey, config, link)))
			*array_push(&survey->dead_ends) = *ifindex;
		if (link->xdp_program || exit_is_listed(survey, config, link))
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

json_t *exits_close_unused(struct exits *exits, struct survey *survey, const struct config *config,
			   bool wanted)
{
	struct exits needed = wanted ? exits_needed(survey, config) : (struct exits){ 0 };
	json_t *names = json_array();

	array_for_each(ifindex, exits) {
		struct link *link = exit_link(survey, *ifindex);
		struct occupant occupant;
		struct error ignored;

		if (!link || attach_inspect(link, &occupant, &ignored) ||
		    occupant.kind != OCCUPANT_EXIT)
			continue;
		if (array_has(&needed, ifindex))
			json_array_append_new(names, json_string(link->name));
		else
			attach_remove(link, &ignored);
	}
	free(exits->items);
	*exits = needed;
	return names;
}
