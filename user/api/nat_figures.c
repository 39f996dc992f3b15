// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/nat_figures.h"

#include "dataplane/nat/sources.h"

struct port_use nat_port_use(const struct snapshot *snapshot, const struct applied_backend *backend)
{
	uint32_t ports = plan_backend_ports(&snapshot->applied->plan, backend->planned);

	return (struct port_use){
		ports ? snapshot->flow_counts->backend_sessions[backend->planned->id] : 0, ports
	};
}

void nat_sources_add(struct nat_sources *sources, const struct applied_state *applied,
		     const struct applied_backend *backend)
{
	const struct plan_path *path = &backend->planned->path;
	const struct plan_nat *nat = &applied->plan.nat;
	struct hb_addr own = path->source;

	if (!hb_forward_is_nat(path->forward) || path->flags & HB_PATH_TO_HOST)
		return;
	if (path->forward == HB_FORWARD_DNAT)
		own = net_snapshot_nexthop(&applied->net, &backend->key.address)->source;
	if (own.family)
		*array_push(sources) = own;
	for (size_t i = 0; path->forward == HB_FORWARD_NAT && !own.family && i < nat->shared; i++)
		if (nat->sources.items[i].address.family == backend->key.address.family)
			*array_push(sources) = nat->sources.items[i].address;
}

json_t *nat_describe(const struct snapshot *snapshot)
{
	uint32_t capacity = inspect_capacity(snapshot->dataplane).sessions;
	json_t *sources;

	if (!capacity)
		return json_null();
	sources = json_array();
	array_for_each(source, &snapshot->applied->plan.nat.sources)
		json_array_append_new(sources, json_pack("{ss si}", "address",
							 addr_text(&source->address).text, "ports",
							 source->port_count));
	return json_pack("{sI sI so}", "sessions", (json_int_t)snapshot->flow_counts->sessions,
			 "capacity", (json_int_t)capacity, "sources", sources);
}
