// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/nat_figures.h"

#include <sys/param.h>

#include "dataplane/nat/sources.h"

struct port_use nat_port_use(const struct snapshot *snapshot, const struct applied_backend *backend)
{
	uint32_t ports = plan_backend_ports(&snapshot->applied->plan, backend->planned);
	const uint32_t *held = snapshot->flow_counts->held_ports[backend->planned->id];

	return (struct port_use){ ports ? MAX(held[0], held[1]) : 0, ports };
}

/* The source that stands in for a client of the other family, on this host, is nobody's concern. */
static uint8_t path_source_count(const struct plan_path *path)
{
	return path->flags & HB_PATH_TO_HOST ? 0 : path->nat_source_count;
}

void nat_sources_add(struct nat_sources *sources, const struct applied_state *applied,
		     const struct applied_backend *backend)
{
	const struct plan_path *path = &backend->planned->path;
	const struct nexthop *nexthop = net_snapshot_nexthop(&applied->net, &backend->key.address);

	if (path->forward == HB_FORWARD_DNAT && !nexthop->local && nexthop->source.family)
		*array_push(sources) = nexthop->source;
	for (int i = 0; i < path_source_count(path); i++)
		*array_push(sources) =
			applied->plan.nat.sources.items[path->nat_sources[i]].address;
}

static json_t *sources_describe(const struct plan *plan)
{
	bool used[HB_NAT_SOURCES] = { false };
	json_t *list = json_array();

	array_for_each(service, &plan->services)
		array_for_each(backend, &service->backends)
			for (int i = 0; i < path_source_count(&backend->path); i++)
				used[backend->path.nat_sources[i]] = true;
	array_for_each(source, &plan->nat.sources)
		if (used[source - plan->nat.sources.items])
			json_array_append_new(list, json_pack("{ss si}", "address",
							      addr_text(&source->address).text,
							      "ports", source->port_count));
	return list;
}

json_t *nat_describe(const struct snapshot *snapshot)
{
	uint32_t capacity = inspect_capacity(snapshot->dataplane).sessions;

	if (!capacity)
		return json_null();
	return json_pack("{sI sI so}", "sessions", (json_int_t)snapshot->flow_counts->sessions,
			 "capacity", (json_int_t)capacity, "sources",
			 sources_describe(&snapshot->applied->plan));
}
