// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/ids/service_ids.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

static void owners_add(struct port_owners *owners, const struct hb_vip *vip, uint32_t protocol,
		       uint16_t first, uint16_t last, uint32_t listed)
{
	struct owned_ports owned = {
		.vip.family = vip->family, protocol, first, last, listed & HB_LISTED_ID
	};

	memcpy(owned.vip.word, vip->word, sizeof(owned.vip.word));
	if (listed)
		*array_push(owners) = owned;
}

struct port_owners service_ids_read(const struct hb_service_map *map, uint32_t slots)
{
	struct port_owners owners = { 0 };

	for (const struct hb_service_map_slot *slot = map->slots; slot < map->slots + slots;
	     slot++) {
		const struct hb_vip *vip = &slot->vip;
		uint64_t key = slot->port_key;
		uint16_t port = ntohs(key >> 24);

		/* The reverse of hb_port_key(). Peers have the top bit. */
		if (key && !(key >> 63))
			owners_add(&owners,
				   &hb_service_map_at(map, key & hb_service_map_mask(slots))->vip,
				   key % sizeof(*slot), port, port, slot->port_service);
		owners_add(&owners, vip, IPPROTO_TCP, 0, 0, vip->any[0]);
		owners_add(&owners, vip, IPPROTO_UDP, 0, 0, vip->any[1]);
		for (uint32_t i = 0; i < vip->range_count; i++) {
			const struct hb_port_range *range = &map->slots[vip->first_range + i].range;

			owners_add(&owners, vip, range->first >> 16, range->first, range->last,
				   range->service);
		}
	}
	return owners;
}

/* By index in the plan. */
static struct port_owners plan_owners(const struct plan *plan)
{
	struct port_owners owners = { 0 };

	array_for_each(port, &plan->ports)
		*array_push(&owners) =
			(struct owned_ports){ plan->vips.items[port->vip].address, port->protocol,
					      port->first, port->last, port->service };
	return owners;
}

struct port_owners service_ids_planned(const struct plan *plan)
{
	struct port_owners owners = plan_owners(plan);

	array_for_each(owned, &owners)
		owned->owner = plan->services.items[owned->owner].id;
	return owners;
}

struct assignment {
	const struct hb_service_record *records;
	struct plan *plan;
	bool taken[HB_SERVICE_IDS];
};

static void id_offer(struct assignment *assignment, uint32_t id, struct plan_service *service)
{
	if (!service || service->id || assignment->taken[id])
		return;
	service->id = id;
	assignment->taken[id] = true;
}

static struct plan_service *id_namesake(const struct assignment *assignment, uint32_t id)
{
	const char *name = assignment->records[id].name;

	return *name ? array_search(&assignment->plan->services, name, text_order) : NULL;
}

/* Among several successors, the one of the same name keeps the id. */
static void ids_pass_on(struct assignment *assignment, const struct successions *successions)
{
	struct plan_service *services = assignment->plan->services.items;

	array_for_each(each, successions)
		if (id_namesake(assignment, each->from) == &services[each->to])
			id_offer(assignment, each->from, &services[each->to]);
	array_for_each(each, successions)
		id_offer(assignment, each->from, &services[each->to]);
	for (uint32_t id = 1; id < HB_SERVICE_IDS; id++)
		id_offer(assignment, id, id_namesake(assignment, id));
}

static void plan_note_lost_ports(struct plan *plan, const struct successions *successions)
{
	bool loses[HB_SERVICE_IDS] = { false };
	bool gains[HB_SERVICE_IDS] = { false };

	array_for_each(each, successions) {
		const uint32_t to = each->to == NO_OWNER ? 0 : plan->services.items[each->to].id;

		loses[each->from] |= each->from != to;
		gains[to] |= each->from != to;
	}
	array_for_each(service, &plan->services)
		service->only_loses_ports = loses[service->id] && !gains[service->id];
}

struct successions service_ids_assign(const struct program *program,
				      const struct port_owners *installed, struct plan *plan)
{
	struct assignment assignment = { program->services, plan, .taken = { false } };
	struct port_owners planned = plan_owners(plan);
	struct successions all = successions_find(installed, &planned);
	struct successions successions = { 0 };
	uint32_t unused = 0;

	array_for_each(each, &all)
		if (each->from && each->to != NO_OWNER)
			*array_push(&successions) = *each;
	ids_pass_on(&assignment, &successions);
	array_for_each(service, &plan->services)
		while (!service->id && ++unused < HB_SERVICE_IDS)
			if (!*program->services[unused].name)
				id_offer(&assignment, unused, service);
	plan_note_lost_ports(plan, &all);
	free(all.items);
	free(planned.items);
	return successions;
}
