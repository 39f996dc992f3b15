// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/planner.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "own_macs.h"
#include "reconcile/backend_path.h"
#include "reconcile/nat/nat_path.h"
#include "state/weights.h"
#include "table/table.h"

_Static_assert(SERVICE_NAME_SIZE == HB_NAME_SIZE && INTERFACES_MAX <= HB_LINKS_MAX, "limits");
_Static_assert(2 * SERVICES_MAX < HB_SERVICE_IDS && BACKENDS_MAX < HB_BACKEND_IDS, "ids");

static uint32_t service_flags(const struct service *service)
{
	return (service->tracking != TRACKING_OFF ? HB_SERVICE_TRACK_TCP : 0) |
	       (service->tracking == TRACKING_ON ? HB_SERVICE_TRACK_UDP : 0) |
	       (service->hash == HASH_SOURCE ? HB_SERVICE_HASH_SOURCE : 0) |
	       (service->on_shortage == ON_SHORTAGE_REJECT ? HB_SERVICE_REJECTS : 0) |
	       (hb_forward_is_nat(service->forward) ? HB_SERVICE_NAT : 0) |
	       (service->persist_ms ? HB_SERVICE_PERSIST : 0) |
	       (service->balance == BALANCE_LEAST_CONNECTIONS ? HB_SERVICE_LEAST : 0) |
	       (service->quic ? HB_SERVICE_QUIC : 0) |
	       (service->rate_limit.count ? HB_SERVICE_LIMITED : 0);
}

/* When a backend that takes no new flows loses its persistent clients, or 0 if it does not. */
static int64_t backend_clients_until(const struct service *service,
				     const struct backend_state *state)
{
	if (state->status == BACKEND_DRAINING)
		return state->since + service->drain_timeout_ms;
	return state->removing && !state->handover ? state->remove_at : 0;
}

/* A newcomer may have taken over the id of a backend that is on its way out. */
static struct server_id backend_server_id(const struct service *service,
					  const struct backend_state *state)
{
	bool holds = service->quic;

	for (size_t i = 0; holds && state->removing && i < service->backends.count; i++)
		holds = !server_ids_clash(&service->backends.items[i].server_id,
					  &state->config.server_id);
	return holds ? state->config.server_id : (struct server_id){ 0 };
}

static void plan_weigh_backends(struct plan_service *planned, const struct service *service,
				struct backend_shares *shares)
{
	static const uint32_t keeps[] = {
		[KEPT_TCP] = HB_BACKEND_KEEPS_TCP,
		[KEPT_CONNECTIONS] = HB_BACKEND_KEEPS_TCP | HB_BACKEND_KEEPS_SYN,
		[KEPT_ALL] = HB_BACKEND_KEEPS_TCP | HB_BACKEND_KEEPS_UDP | HB_BACKEND_KEEPS_SYN,
	};
	struct weighing weighing = weights_assign(service, shares);
	bool hops = weights_rank_hops(service, shares);

	planned->shortage = weighing.shortage;
	planned->handover_stalled = false;
	planned->passing = 0;
	planned->head.flags = service_flags(service) | (hops ? HB_SERVICE_HOPS : 0);
	if (weighing.undecided && planned->head.flags & HB_SERVICE_REJECTS)
		planned->head.flags |= HB_SERVICE_UNDECIDED;
	for (size_t i = 0; i < shares->count; i++) {
		struct plan_backend *backend = &planned->backends.items[i];
		const struct backend_state *state = shares->items[i].state;

		backend->weight = shares->items[i].weight;
		backend->keeps = keeps[shares->items[i].kept];
		backend->clients_until =
			backend->weight ? 0 : backend_clients_until(service, state);
		backend->rank_weight = shares->items[i].rank_weight;
		backend->standing = shares->items[i].standing;
		backend->handover =
			state->removing && state->handover ? weighing.handover : HANDOVER_OVER;
		backend->path.flags |= hops ? HB_PATH_HOPS : 0;
		planned->handover_stalled |=
			backend->handover == HANDOVER_STALLED && backend->weight;
		planned->passing += state->health == HEALTH_UP;
	}
}

void planner_weigh(struct plan_service *planned, const struct model *model)
{
	const struct pool *pool = model_pool(model, planned->name);
	struct backend_shares shares = { 0 };

	for (size_t i = 0; i < pool->backends.count; i++) {
		const struct backend_state *state = &pool->backends.items[i];
		struct plan_backend *backend = &planned->backends.items[i];

		backend->health = state->health;
		backend->since = backend_recalled_since(state);
		*array_push(&shares) =
			(struct backend_share){ .state = state,
						.reachable = backend->path.forward &&
							     backend->path.resolved &&
							     !backend->path.lacks_ports };
	}
	plan_weigh_backends(planned, config_find(&model->running, planned->name), &shares);
	free(shares.items);
}

static void plan_add_service(struct plan *plan, const struct model *model,
			     const struct net_snapshot *net, const struct service *service)
{
	const struct pool *pool = model_pool(model, service->name);
	struct plan_service *planned = array_push(&plan->services);

	memcpy(planned->name, service->name, sizeof(planned->name));
	memcpy(planned->idle_ms, service->idle_ms, sizeof(planned->idle_ms));
	planned->head.size = service->table_size;
	planned->method = service->method;
	planned->persist_ms = service->persist_ms;
	memcpy(planned->persist_prefix, service->persist_prefix, sizeof(planned->persist_prefix));
	planned->rate_limit = service->rate_limit;
	planned->access = service->access;
	planned->is_shared = plan->sync != SYNC_OFF;
	array_for_each(backend, &pool->backends) {
		struct plan_backend *added = array_push(&planned->backends);

		added->key = backend->key;
		added->server_id = backend_server_id(service, backend);
		added->path = backend_path_plan(plan, net, &model->running, service,
						&backend->key.address);
		if (!added->path.forward || !hb_forward_is_nat(service->forward))
			continue;
		added->path.port = backend->port;
		nat_path_complete(added, plan, net, &model->running, service);
	}
	backend_paths_mark_peers(planned);
	planner_weigh(planned, model);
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

		planned->serves = true;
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

static void plan_add_vips(struct plan *plan, const struct net_snapshot *net)
{
	array_for_each(nexthop, &net->vips)
		*array_push(&plan->vips) =
			(struct plan_vip){ nexthop->destination, .local = nexthop->local };
}

static void plan_add_mac(struct plan *plan, const uint8_t *mac, uint32_t port)
{
	__u64 first = 0;
	__u64 entry;

	memcpy(&first, mac, ETH_ALEN);
	entry = hb_mac_entry(first);
	array_for_each(known, &plan->own_macs) {
		if ((*known ^ entry) > HB_MAC_PORT_MAX)
			continue;
		*known = *known == (entry | port) ? *known : entry;
		return;
	}
	*array_push(&plan->own_macs) = entry | port;
}

/* The one device that the base's frames come in on, if it matters which; or else 0. */
static uint32_t base_sole_port(const struct links *links, const struct link *base,
			       const struct config *config)
{
	array_for_each(port, links)
		if (port != base && link_is_port(port, base))
			return 0;
	return config->interfaces.count > 1 && base->ifindex <= HB_MAC_PORT_MAX ? base->ifindex : 0;
}

/* The interfaces' own come first. Then those of macvlans, as for VRRP, and of a bond's members. */
static void plan_add_macs(struct plan *plan, const struct links *links, const struct config *config)
{
	for (int round = 0; round < 2; round++) {
		array_for_each(name, &config->interfaces) {
			const struct link *listed = links_find(links, name->text);
			const struct link *base = links_base(links, listed, NULL);
			uint32_t port = base ? base_sole_port(links, base, config) : 0;

			if (base && !round)
				plan_add_mac(plan, listed->mac, port);
			for (size_t i = 0; base && round && i < links->count; i++) {
				const struct link *link = &links->items[i];

				if (link->ethernet && (link_is_port(link, base) ||
						       (link->up && link->carrier &&
							links_is_above(links, link, base))))
					plan_add_mac(plan, link->mac, port);
			}
		}
	}
}

void planner_make(struct plan *plan, const struct model *model, const struct net_snapshot *net)
{
	struct table_key key;

	table_key_derive(model->running.hash_key.items, &key);
	*plan = (struct plan){ model->running.flows, model->running.persist_clients,
			       model->running.quic_ids, model->running.access,
			       .blocks = model->blocks };
	if (model->running.sync_peers.count)
		plan->sync = net->sync.runs ? SYNC_ON : SYNC_AS_IT_IS;
	if (net->sync.runs)
		plan->flow_secret = sync_key_flow_secret(&net->sync.group.key);
	if (config_uses_nat(&model->running))
		plan->nat = (struct plan_nat){ model->running.nat_sessions,
					       .client_mtu = client_path_mtu(net, &model->running),
					       net->local_ports };
	plan_add_vips(plan, net);
	plan_add_macs(plan, &net->links, &model->running);
	for (size_t i = 0; i < model->running.services.count; i++) {
		plan_add_service(plan, model, net, &model->running.services.items[i]);
		plan_add_vip_ports(plan, &model->running.services.items[i], i);
		plan->services.items[i].head.key = key.flows;
	}
}

void planner_add_answers(struct plan *plan, const struct net_snapshot *net)
{
	array_for_each(link, &net->vip_links) {
		struct plan_vip *vip = addr_search(&plan->vips, address, &link->address);
		uint16_t number;

		if (!vip_link_is_answered(link))
			continue;
		number = plan_add_link(plan, &net->links, link->ifindex);
		vip->link = vip->link ? HB_LINK_ANY : number;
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
	free(plan->own_macs.items);
	free(plan->ecmp_groups.items);
	free(plan->bequests.items);
	free(plan->nat.sources.items);
}
