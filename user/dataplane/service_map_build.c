// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/service_map_build.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/param.h>

/* At most a quarter full, a cuckoo table nearly always builds at the first try. */
#define SLOTS_PER_KEY 4
#define KICKS_MAX 64
/* What an offset of 23 bits can reach. With every peer as well, it is under two fifths full. */
#define SLOTS_MAX (1 << 18)

static size_t plan_count_peers(const struct plan *plan)
{
	size_t count = 0;

	array_for_each(service, &plan->services)
		array_for_each(backend, &service->backends)
			count += !!(backend->path.flags & HB_PATH_PEERS);
	return count;
}

uint32_t service_map_slots_needed(const struct plan *plan)
{
	size_t keys = MAX(plan->vips.count, plan->ports.count + plan_count_peers(plan));
	uint32_t slots = HB_SERVICE_MAP_MIN_SLOTS;

	while (slots < SLOTS_PER_KEY * keys && slots < SLOTS_MAX)
		slots *= 4;
	return slots;
}

/* A key that was pushed out of one of its two slots goes to the other. */
static uint32_t next_choice(uint64_t hash, uint64_t mask, uint32_t pushed_from)
{
	return hb_service_map_choice(hash, hb_service_map_choice(hash, 0, mask) == pushed_from,
				     mask);
}

static bool vip_insert(struct hb_directory *service_map, uint64_t mask, struct hb_vip vip)
{
	uint32_t at = UINT32_MAX;

	for (int kicks = 0; vip.family && kicks < KICKS_MAX; kicks++) {
		struct hb_vip placed = vip;

		at = next_choice(hb_vip_hash(service_map, vip.word, vip.family == HB_IPV6), mask,
				 at);
		vip = hb_service_map_at(service_map, at)->vip;
		hb_service_map_at(service_map, at)->vip = placed;
	}
	return !vip.family;
}

static bool port_insert(struct hb_directory *service_map, uint64_t mask, uint64_t port)
{
	uint32_t at = UINT32_MAX;

	for (int kicks = 0; port && kicks < KICKS_MAX; kicks++) {
		uint64_t placed = port;

		at = next_choice(
			hb_port_hash(service_map, port % (UINT64_C(1) << HB_PORT_SERVICE_SHIFT)),
			mask, at);
		port = hb_service_map_at(service_map, at)->port;
		hb_service_map_at(service_map, at)->port = placed;
	}
	return !port;
}

static uint16_t port_service(const struct plan *plan, const struct plan_port *port)
{
	const struct plan_service *service = &plan->services.items[port->service];
	uint32_t tracks =
		port->protocol == IPPROTO_UDP ? HB_SERVICE_TRACK_UDP : HB_SERVICE_TRACK_TCP;

	return service->id | (service->head.flags & tracks ? HB_SERVICE_MAP_TRACKED : 0) |
	       (service->head.flags & HB_SERVICE_HOPS && port->protocol == IPPROTO_TCP
			? HB_SERVICE_MAP_HOPS
			: 0);
}

static bool peers_insert(struct hb_directory *service_map, uint64_t mask,
			 const struct plan_service *service)
{
	uint64_t local = 0;

	array_for_each(backend, &service->backends)
		if (backend->path.forward == HB_FORWARD_LOCAL)
			local = backend->id;
	array_for_each(backend, &service->backends) {
		uint64_t key = hb_peer_key(service->id, backend->path.next_mac);

		if (backend->path.flags & HB_PATH_PEERS && backend->path.resolved &&
		    !hb_port_find(service_map, mask, key) &&
		    !port_insert(service_map, mask, local << HB_PORT_SERVICE_SHIFT | key))
			return false;
	}
	return true;
}

static bool service_map_fill(struct hb_directory *service_map, uint64_t mask,
			     const struct plan *plan)
{
	array_for_each(vip, &plan->vips) {
		struct hb_vip entry = { .family = vip->address.family,
					.local = vip->local,
					.link = vip->link };

		memcpy(entry.word, vip->address.word, sizeof(entry.word));
		if (!vip_insert(service_map, mask, entry))
			return false;
	}
	/* Ports name their VIP by its slot, which is final only now. */
	array_for_each(port, &plan->ports) {
		const struct hb_addr *vip = &plan->vips.items[port->vip].address;
		uint16_t service = port_service(plan, port);
		__u64 slot;

		hb_vip_find(service_map, mask, vip->word, vip->family == HB_IPV6, &slot);
		if (!port->port)
			hb_service_map_at(service_map, slot)
				->vip.any[port->protocol == IPPROTO_UDP] = service;
		else if (!port_insert(service_map, mask,
				      (uint64_t)service << HB_PORT_SERVICE_SHIFT |
					      hb_port_key(slot, port->protocol, htons(port->port))))
			return false;
	}
	array_for_each(service, &plan->services)
		if (!peers_insert(service_map, mask, service))
			return false;
	return true;
}

struct hb_directory *service_map_build(const struct plan *plan, uint32_t slots)
{
	struct hb_directory *service_map = mem_alloc(HB_SERVICE_MAP_SIZE(slots), 1);
	uint64_t attempt = 0;

	for (size_t i = 0; i < plan->links.count; i++)
		service_map->links[i] = plan->links.items[i];
	do {
		memset(service_map->slots, 0, slots * sizeof(*service_map->slots));
		service_map->multiplier = hb_hash_finish(++attempt) | 1;
	} while (!service_map_fill(service_map, hb_service_map_mask(slots), plan));
	return service_map;
}
