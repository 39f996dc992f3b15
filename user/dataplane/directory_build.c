// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/directory_build.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/param.h>

/* At most a quarter full, a cuckoo table nearly always builds at the first try. */
#define SLOTS_PER_KEY 4
#define KICKS_MAX 64

uint32_t directory_slots_needed(const struct plan *plan)
{
	uint32_t slots = HB_DIRECTORY_MIN_SLOTS;

	while (slots < SLOTS_PER_KEY * MAX(plan->vips.count, plan->ports.count))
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

	return service->id | (service->head.flags & tracks ? HB_DIRECTORY_TRACKED : 0);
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
