/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A made-up network, and the part of a pass that needs no kernel. */
#pragma once

#include "dataplane/path.h"
#include "models.h"
#include "reconcile/applied_state.h"
#include "reconcile/planner.h"
#include "reconcile/vip/vip_survey.h"

#define ETH0 2
#define ETH1 3

static inline struct link *link_add(struct net_snapshot *net, uint32_t ifindex, const char *name)
{
	struct link *link = array_push(&net->links);

	*link = (struct link){ ifindex,
			       .mac = { 2, 0, 0, 0, 0, ifindex },
			       .mtu = 1500,
			       .ethernet = true,
			       .up = true,
			       .carrier = true,
			       .parent_namespace = -1 };
	snprintf(link->name, sizeof(link->name), "%s", name);
	return link;
}

static inline struct nexthop on_eth0(struct hb_addr destination, bool routed)
{
	return (struct nexthop){ destination,
				 .routed = routed,
				 .resolved = true,
				 .ifindex = ETH0,
				 .via = destination,
				 .source = address(destination.family == HB_IPV6 ? "2001:db8::100"
										 : "10.0.0.100"),
				 .mac = { 2, 0, 0, 0, 1, 1 } };
}

/* Every backend answers on eth0, and the VIPs are behind a gateway. Tests then change that. */
static inline struct applied_state *host_for(const struct model *model)
{
	struct applied_state *applied = applied_new(model);
	struct net_snapshot *net = &applied->net;

	link_add(net, ETH0, "eth0");
	link_add(net, ETH1, "eth1");
	array_for_each(pool, &model->pools)
		array_for_each(backend, &pool->backends)
			*array_push(&net->backends) = on_eth0(backend->key.address, false);
	array_for_each(service, &model->running.services)
		array_for_each(vip, &service->vips)
			*array_push(&net->vips) = on_eth0(*vip, true);
	addr_sort_unique(&net->backends, destination);
	addr_sort_unique(&net->vips, destination);
	return applied;
}

static inline struct nexthop *nexthop_to(const struct nexthops *nexthops, const char *text)
{
	struct hb_addr destination = address(text);
	struct nexthop *nexthop = addr_search(nexthops, destination, &destination);

	assert_non_null(nexthop);
	return nexthop;
}

/* Plans, builds the paths as a commit would, and joins. */
static inline struct applied_state *planned(struct applied_state *applied)
{
	static const struct hb_path none;

	planner_make(&applied->plan, applied->model, &applied->net);
	array_for_each(service, &applied->plan.services)
		array_for_each(backend, &service->backends)
			backend->live_path = path_build(backend, &none);
	applied->services = applied_services_join(applied->model, &applied->plan, &applied->net);
	return applied;
}

/* The host has the only reference to the model. */
static inline struct applied_state *host_of(const char *yaml)
{
	struct model *model = model_of(yaml);
	struct applied_state *applied = host_for(model);

	shared_release(model);
	return applied;
}

static inline const struct applied_backend *applied_web(const struct applied_state *applied,
							const char *text)
{
	struct hb_backend_key key = backend_key(text);
	const struct applied_backend *backend =
		applied_service_find(applied_services_find(&applied->services, "web"), &key);

	assert_non_null(backend);
	return backend;
}
