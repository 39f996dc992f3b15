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
		array_for_each(member, &service->members)
			count += !!(member->path.flags & HB_PATH_PEERS);
	return count;
}

uint32_t directory_slots_needed(const struct plan *plan)
{
	size_t keys = MAX(plan->vips.count, plan->ports.count + plan_count_peers(plan));
	uint32_t slots = HB_DIRECTORY_MIN_SLOTS;

	while (slots < SLOTS_PER_KEY * keys && slots < SLOTS_MAX)
		slots *= 4;
	return slots;
}

/* A key that was pushed out of one of its two slots goes to the other. */
static uint32_t next_choice(uint64_t hash, uint64_t mask, uint32_t pushed_from)
{
	return hb_directory_choice(hash, hb_directory_choice(hash, 0, mask) == pushed_from, mask);
}

static bool vip_insert(struct hb_directory *directory, uint64_t mask, struct hb_vip vip)
{
	uint32_t at = UINT32_MAX;

	for (int kicks = 0; vip.family && kicks < KICKS_MAX; kicks++) {
		struct hb_vip placed = vip;

		at = next_choice(hb_vip_hash(directory, vip.word, vip.family == HB_IPV6), mask, at);
		vip = hb_directory_at(directory, at)->vip;
		hb_directory_at(directory, at)->vip = placed;
	}
	return !vip.family;
}

static bool port_insert(struct hb_directory *directory, uint64_t mask, uint64_t port)
{
	uint32_t at = UINT32_MAX;

	for (int kicks = 0; port && kicks < KICKS_MAX; kicks++) {
		uint64_t placed = port;

		at = next_choice(
			hb_port_hash(directory, port % (UINT64_C(1) << HB_PORT_SERVICE_SHIFT)),
			mask, at);
		port = hb_directory_at(directory, at)->port;
		hb_directory_at(directory, at)->port = placed;
	}
	return !port;
}

static uint16_t port_service(const struct plan *plan, const struct plan_port *port)
{
	const struct plan_service *service = &plan->services.items[port->service];
	uint32_t tracks =
		port->protocol == IPPROTO_UDP ? HB_SERVICE_TRACK_UDP : HB_SERVICE_TRACK_TCP;

	return service->id | (service->head.flags & tracks ? HB_DIRECTORY_TRACKED : 0) |
	       (service->head.flags & HB_SERVICE_HOPS && port->protocol == IPPROTO_TCP
			? HB_DIRECTORY_HOPS
			: 0);
}

static bool peers_insert(struct hb_directory *directory, uint64_t mask,
			 const struct plan_service *service)
{
	uint64_t local = 0;

	array_for_each(member, &service->members)
		if (member->path.forward == HB_FORWARD_LOCAL)
			local = member->id;
	array_for_each(member, &service->members) {
		uint64_t key = hb_peer_key(service->id, member->path.next_mac);

		if (member->path.flags & HB_PATH_PEERS && member->path.resolved &&
		    !hb_port_find(directory, mask, key) &&
		    !port_insert(directory, mask, local << HB_PORT_SERVICE_SHIFT | key))
			return false;
	}
	return true;
}

static bool directory_fill(struct hb_directory *directory, uint64_t mask, const struct plan *plan)
{
	array_for_each(vip, &plan->vips) {
		struct hb_vip entry = { .family = vip->address.family,
					.local = vip->local,
					.link = vip->link };

		memcpy(entry.word, vip->address.word, sizeof(entry.word));
		if (!vip_insert(directory, mask, entry))
			return false;
	}
	/* Ports name their VIP by its slot, which is final only now. */
	array_for_each(port, &plan->ports) {
		const struct hb_addr *vip = &plan->vips.items[port->vip].address;
		uint16_t service = port_service(plan, port);
		__u64 slot;

		hb_vip_find(directory, mask, vip->word, vip->family == HB_IPV6, &slot);
		if (!port->port)
			hb_directory_at(directory, slot)->vip.any[port->protocol == IPPROTO_UDP] =
				service;
		else if (!port_insert(directory, mask,
				      (uint64_t)service << HB_PORT_SERVICE_SHIFT |
					      hb_port_key(slot, port->protocol, htons(port->port))))
			return false;
	}
	array_for_each(service, &plan->services)
		if (!peers_insert(directory, mask, service))
			return false;
	return true;
}

struct hb_directory *directory_build(const struct plan *plan, uint32_t slots)
{
	struct hb_directory *directory = mem_alloc(HB_DIRECTORY_SIZE(slots), 1);
	uint64_t attempt = 0;

	for (size_t i = 0; i < plan->links.count; i++)
		directory->links[i] = plan->links.items[i];
	do {
		memset(directory->slots, 0, slots * sizeof(*directory->slots));
		directory->multiplier = hb_hash_finish(++attempt) | 1;
	} while (!directory_fill(directory, hb_directory_mask(slots), plan));
	return directory;
}
