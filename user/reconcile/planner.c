// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/planner.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "reconcile/backend_path.h"
#include "state/weights.h"
#include "table/table.h"

_Static_assert(SERVICE_NAME_SIZE == HB_NAME_SIZE && INTERFACES_MAX <= HB_LINKS_MAX, "limits");
_Static_assert(2 * SERVICES_MAX < HB_SERVICE_IDS && BACKENDS_MAX < HB_BACKEND_IDS, "ids");

static uint32_t service_flags(const struct service *service)
{
	return (service->tracking != TRACKING_OFF ? HB_SERVICE_TRACK_TCP : 0) |
	       (service->tracking == TRACKING_ON ? HB_SERVICE_TRACK_UDP : 0) |
	       (service->hash == HASH_SOURCE ? HB_SERVICE_HASH_SOURCE : 0);
}

static void plan_weigh_backends(struct plan_service *planned, const struct service *service,
				struct backend_shares *shares)
{
	static const uint32_t keeps[] = {
		[KEPT_TCP] = HB_BACKEND_KEEPS_TCP,
		[KEPT_ALL] = HB_BACKEND_KEEPS_TCP | HB_BACKEND_KEEPS_UDP | HB_BACKEND_KEEPS_SYN,
	};
	bool hops;

	planned->shortage = weights_assign(service, shares);
	hops = weights_rank_hops(service, shares);
	planned->head.flags |= hops ? HB_SERVICE_HOPS : 0;
	for (size_t i = 0; i < shares->count; i++) {
		struct plan_backend *backend = &planned->backends.items[i];

		backend->weight = shares->items[i].weight;
		backend->keeps = keeps[shares->items[i].kept];
		backend->rank_weight = shares->items[i].rank_weight;
		backend->standing = shares->items[i].standing;
		backend->path.flags |= hops ? HB_PATH_HOPS : 0;
	}
}

static void plan_add_service(struct plan *plan, const struct model *model,
			     const struct net_snapshot *net, const struct service *service)
{
	const struct pool *pool = model_pool(model, service->name);
	struct plan_service *planned = array_push(&plan->services);
	struct backend_shares shares = { 0 };

	memcpy(planned->name, service->name, sizeof(planned->name));
	memcpy(planned->idle_ms, service->idle_ms, sizeof(planned->idle_ms));
	planned->head.size = service->table_size;
	planned->head.flags = service_flags(service);
	planned->method = service->method;
	array_for_each(backend, &pool->backends) {
		struct plan_path path = backend_path_plan(plan, net, &model->running, service,
							  &backend->key.address);

		*array_push(&planned->backends) = (struct plan_backend){ .key = backend->key,
									 .health = backend->health,
									 .since = backend->since,
									 .path = path };
		*array_push(&shares) =
			(struct backend_share){ .state = backend,
						.reachable = path.forward && path.resolved };
	}
	backend_paths_mark_peers(planned);
	plan_weigh_backends(planned, service, &shares);
	free(shares.items);
}

static void plan_add_ports(struct plan *plan, const struct service *service, struct plan_port port)
{
	array_for_each(range, &service->ports) {
		port.first = range->first;
		port.last = range->last;
		*array_push(&plan->ports) = port;
	}
}

static void plan_add_vip_ports(struct plan *plan, const struct service *service, size_t index)
{
	static const uint8_t numbers[PROTOCOL_COUNT] = { IPPROTO_TCP, IPPROTO_UDP };

	array_for_each(address, &service->vips) {
		struct plan_vip *planned = addr_search(&plan->vips, address, address);
		uint32_t vip = planned - plan->vips.items;

		if (plan->services.items[index].shortage &&
		    service->on_shortage == ON_SHORTAGE_WITHDRAW)
			planned->link = 0;

		for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
			if (service->protocols >> protocol & 1)
				plan_add_ports(plan, service,
					       (struct plan_port){ vip, index,
								   .protocol = numbers[protocol] });
	}
}

/* Its number, as struct hb_vip has it. */
static uint16_t plan_add_link(struct plan *plan, const struct links *links, uint32_t ifindex)
{
	const struct link *link = links_find_index(links, ifindex);
	struct hb_link planned = { 0 };
	const struct link *base = links_base(links, link, &planned.tags);
	size_t ports = 0;

	memcpy(planned.mac, link->mac, ETH_ALEN);
	array_for_each(port, links)
		if (link_is_port(port, base) && ports < HB_LINK_PORTS)
			planned.ports[ports++] = port->ifindex;
	return array_intern(&plan->links, &planned) + 1;
}

static void plan_add_vips(struct plan *plan, const struct net_snapshot *net, bool withdrawn)
{
	array_for_each(nexthop, &net->vips) {
		const struct nexthop *on_link = nexthops_find(&net->on_link, &nexthop->destination);
		struct plan_vip *vip = array_push(&plan->vips);

		vip->address = nexthop->destination;
		vip->local = nexthop->local;
		if (on_link && !on_link->confirmed && !withdrawn)
			vip->link = plan_add_link(plan, &net->links, on_link->ifindex);
	}
}

void planner_make(struct plan *plan, const struct model *model, const struct net_snapshot *net)
{
	struct table_key key;

	table_key_derive(model->running.hash_key.items, &key);
	*plan = (struct plan){ .flows = model->running.flows };
	plan_add_vips(plan, net, model->withdrawn);
	for (size_t i = 0; i < model->running.services.count; i++) {
		plan_add_service(plan, model, net, &model->running.services.items[i]);
		plan_add_vip_ports(plan, &model->running.services.items[i], i);
		plan->services.items[i].head.key = key.flows;
	}
}

void planner_free(struct plan *plan)
{
	array_for_each(service, &plan->services)
		free(service->backends.items);
	free(plan->services.items);
	free(plan->vips.items);
	free(plan->ports.items);
	free(plan->links.items);
	free(plan->ecmp_groups.items);
}
