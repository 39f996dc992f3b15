// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/probe_attach.h"

#include <stdlib.h>

#include "reconcile/probe_target.h"

static void hooks_add(struct hooks *hooks, const struct link *link)
{
	if (link && link->ethernet)
		(void)array_intern(&hooks->ifindexes, &link->ifindex);
}

static void hooks_gather(struct hooks *hooks, const struct model *model,
			 const struct survey *survey)
{
	for (size_t pool = 0; pool < model->pools.count; pool++) {
		array_for_each(member, &model->pools.items[pool].members) {
			struct aim aim = aim_at(survey, &model->running,
						&model->running.services.items[pool],
						&member->backend.address);

			for (size_t i = 0; i < aim.count; i++)
				hooks_add(hooks,
					  links_find_index(&survey->links, aim.ifindexes[i]));
		}
	}
	for (size_t i = 0; hooks->ifindexes.count && i < survey->ways.count; i++)
		hooks_add(hooks, links_find_index(&survey->links, survey->ways.items[i].ifindex));
	for (size_t i = 0; hooks->ifindexes.count && i < model->running.interfaces.count; i++)
		hooks_add(hooks,
			  links_find(&survey->links, model->running.interfaces.items[i].text));
}

/* Filters that are left behind do nothing, so a failure here is no reason to stop. */
static void hooks_remove_others(const struct hooks *hooks, struct netlink *netlink,
				const struct hooks *kept)
{
	struct error ignored;

	array_for_each(ifindex, &hooks->ifindexes)
		if (!array_has(&kept->ifindexes, ifindex))
			diversion_unhook(netlink, *ifindex, &ignored);
	free(hooks->ifindexes.items);
}

int hooks_sync(struct hooks *hooks, struct netlink *netlink, const struct model *model,
	       const struct survey *survey, bool wanted, struct error *err)
{
	struct hooks next = { 0 };

	if (wanted)
		hooks_gather(&next, model, survey);
	hooks_remove_others(hooks, netlink, &next);
	hooks->ifindexes = next.ifindexes;
	if (hooks->ifindexes.count && !hooks->diversion &&
	    !(hooks->diversion = diversion_open(err)))
		return -1;
	array_for_each(ifindex, &hooks->ifindexes)
		if (diversion_hook(hooks->diversion, netlink, *ifindex, err))
			return error_prefix(err, "%s",
					    links_find_index(&survey->links, *ifindex)->name);
	return 0;
}

void hooks_close(struct hooks *hooks, struct netlink *netlink)
{
	hooks_remove_others(hooks, netlink, &(struct hooks){ 0 });
	diversion_close(hooks->diversion);
}
