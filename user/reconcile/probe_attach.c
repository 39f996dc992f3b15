// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/probe_attach.h"

#include <stdlib.h>

static void probe_links_add(struct probe_links *probe_links, const struct link *link)
{
	if (link && link->ethernet)
		(void)array_intern(&probe_links->ifindexes, &link->ifindex);
}

static void probe_links_gather(struct probe_links *probe_links, const struct probe_plan *plan,
			       const struct config *config, const struct net_snapshot *net)
{
	array_for_each(ifindex, &plan->ifindexes)
		probe_links_add(probe_links, links_find_index(&net->links, *ifindex));
	for (size_t i = 0; probe_links->ifindexes.count && i < net->multipath.count; i++)
		probe_links_add(probe_links,
				links_find_index(&net->links, net->multipath.items[i].ifindex));
	for (size_t i = 0; probe_links->ifindexes.count && i < config->interfaces.count; i++)
		probe_links_add(probe_links,
				links_find(&net->links, config->interfaces.items[i].text));
}

/* Filters that are left behind do nothing, so a failure here is no reason to stop. */
static void probe_links_remove_others(const struct probe_links *probe_links,
				      struct netlink *netlink, const struct probe_links *kept)
{
	struct error ignored;

	array_for_each(ifindex, &probe_links->ifindexes)
		if (!array_has(&kept->ifindexes, ifindex))
			probe_prog_detach(netlink, *ifindex, &ignored);
	free(probe_links->ifindexes.items);
}

int probe_attach_sync(struct probe_links *probe_links, struct netlink *netlink,
		      const struct probe_plan *plan, const struct config *config,
		      const struct net_snapshot *net, struct error *err)
{
	struct probe_links next = { 0 };

	probe_links_gather(&next, plan, config, net);
	probe_links_remove_others(probe_links, netlink, &next);
	probe_links->ifindexes = next.ifindexes;
	if (probe_links->ifindexes.count && !probe_links->probe_prog &&
	    !(probe_links->probe_prog = probe_prog_open(err)))
		return -1;
	array_for_each(ifindex, &probe_links->ifindexes)
		if (probe_prog_attach(probe_links->probe_prog, netlink, *ifindex, err))
			return error_prefix(err, "%s",
					    links_find_index(&net->links, *ifindex)->name);
	return 0;
}

void probe_attach_close(struct probe_links *probe_links, struct netlink *netlink)
{
	probe_links_remove_others(probe_links, netlink, &(struct probe_links){ 0 });
	probe_prog_close(probe_links->probe_prog);
}
