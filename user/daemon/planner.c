// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/planner.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/selection.h"
#include "table/table.h"

_Static_assert(SERVICE_NAME_SIZE == HB_NAME_SIZE && INTERFACES_MAX <= HB_LINKS_MAX, "limits");
_Static_assert(2 * SERVICES_MAX < HB_SERVICE_IDS && BACKENDS_MAX < HB_MEMBER_IDS, "ids");

static const char *route_obstacle(const struct survey *survey, const struct config *config,
				  const struct service *service, const struct hop *hop)
{
	const struct link *link = links_find_index(&survey->links, hop->ifindex);

	if (hop->error || !link)
		return "this host has no route to it";
	if (hop->local)
		return "it is an address of this host";
	if (!link->ethernet)
		return "its route leaves by an interface that is not Ethernet";
	if (service->forward == HB_FORWARD_L2)
		return hop->routed ? "it is behind a gateway, and l2 needs it on-link" : NULL;
	return survey_source(config, hop).family
		       ? NULL
		       : "this host has no address of its family to send from";
}

const char *path_obstacle(const struct survey *survey, const struct config *config,
			  const struct service *service, const struct hb_addr *backend)
{
	const struct hop *hop = hops_find(&survey->backends, backend);
	const char *obstacle = route_obstacle(survey, config, service, hop);

	if (obstacle || hop->resolved)
		return obstacle;
	return hop->routed ? "its next hop is unresolved: the gateway does not answer"
			   : "its next hop is unresolved: it does not answer ARP or neighbour "
			     "solicitation";
}

static struct plan_path plan_path(const struct survey *survey, const struct config *config,
				  const struct service *service, const struct hb_addr *backend)
{
	const struct hop *hop = hops_find(&survey->backends, backend);
	const struct link *link = links_find_index(&survey->links, hop->ifindex);
	struct plan_path path = { 0 };

	if (route_obstacle(survey, config, service, hop))
		return path;
	path.forward = service->forward;
	path.ifindex = link->ifindex;
	path.mtu = hop->mtu ? MIN(hop->mtu, link->mtu) : link->mtu;
	path.port = service->tunnel_port;
	path.resolved = hop->resolved;
	path.source = survey_source(config, hop);
	memcpy(path.own_mac, link->mac, ETH_ALEN);
	memcpy(path.next_mac, hop->mac, ETH_ALEN);
	return path;
}

static uint32_t service_flags(const struct service *service)
{
	return (service->tracking != TRACKING_OFF ? HB_SERVICE_TRACK_TCP : 0) |
	       (service->tracking == TRACKING_ON ? HB_SERVICE_TRACK_UDP : 0) |
	       (service->hash == HASH_SOURCE ? HB_SERVICE_HASH_SOURCE : 0);
}

static void plan_add_service(struct plan *plan, const struct model *model,
			     const struct survey *survey, size_t index)
{
	const struct service *service = &model->running.services.items[index];
	struct plan_service *planned = array_push(&plan->services);

	memcpy(planned->name, service->name, sizeof(planned->name));
	memcpy(planned->idle_ms, service->idle_ms, sizeof(planned->idle_ms));
	planned->head.size = service->table_size;
	planned->head.flags = service_flags(service);
	planned->method = service->method;
	array_for_each(member, &model->pools.items[index].members)
		*array_push(&planned->members) = (struct plan_member){
			.address = member->backend.address,
			.health = member->health,
			.since = member->since,
			.path = plan_path(survey, &model->running, service,
					  &member->backend.address),
		};
	selection_apply(planned, service, &model->pools.items[index]);
}

static void plan_add_ports(struct plan *plan, const struct service *service, struct plan_port port)
{
	array_for_each(range, &service->ports) {
		for (uint32_t number = range->first; number <= (range->first ? range->last : 0);
		     number++) {
			port.port = number;
			*array_push(&plan->ports) = port;
		}
	}
}

static void plan_add_claims(struct plan *plan, const struct service *service, size_t index)
{
	static const uint8_t numbers[PROTOCOL_COUNT] = { IPPROTO_TCP, IPPROTO_UDP };

	array_for_each(address, &service->vips) {
		uint32_t vip = array_search(&plan->vips, address, addr_order) - plan->vips.items;

		if (plan->services.items[index].shortage &&
		    service->on_shortage == ON_SHORTAGE_WITHDRAW)
			plan->vips.items[vip].link = 0;

		for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
			if (service->protocols >> protocol & 1)
				plan_add_ports(
					plan, service,
					(struct plan_port){ vip, index, 0, numbers[protocol] });
	}
}

static void plan_add_vips(struct plan *plan, const struct config *config,
			  const struct survey *survey)
{
	array_for_each(name, &config->interfaces) {
		const struct link *link = links_find(&survey->links, name->text);
		struct hb_link *planned =
			link && config->answer_arp ? array_push(&plan->links) : NULL;

		if (planned) {
			planned->ports[0] = link->ifindex;
			memcpy(planned->mac, link->mac, ETH_ALEN);
		}
	}
	array_for_each(hop, &survey->vips) {
		struct plan_vip *vip = array_push(&plan->vips);

		vip->address = hop->destination;
		vip->local = hop->local;
		for (size_t i = 0; i < plan->links.count; i++)
			if (!hop->error && !hop->local && !hop->routed &&
			    hop->ifindex == plan->links.items[i].ports[0])
				vip->link = i + 1;
	}
}

void plan_make(struct plan *plan, const struct model *model, const struct survey *survey)
{
	struct table_key key;

	table_key_derive(model->running.hash_key.items, &key);
	*plan = (struct plan){ .flows = model->running.flows };
	plan_add_vips(plan, &model->running, survey);
	for (size_t i = 0; i < model->running.services.count; i++) {
		plan_add_service(plan, model, survey, i);
		plan_add_claims(plan, &model->running.services.items[i], i);
		plan->services.items[i].head.key = key.flows;
	}
}

void plan_free(struct plan *plan)
{
	array_for_each(service, &plan->services)
		free(service->members.items);
	free(plan->services.items);
	free(plan->vips.items);
	free(plan->ports.items);
	free(plan->links.items);
}
