// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/service_map_build.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "config/validate.h"
#include "dataplane/policies/terms.h"

/* At most a quarter full, a cuckoo table nearly always builds at the first try. */
#define SLOTS_PER_KEY 4
#define KICKS_MAX 64
/* What an offset of 24 bits can reach. With every peer as well, it is under two fifths full. */
#define SLOTS_MAX (1 << 18)
/* A shorter range is entered port by port if there is room, since single ports are found sooner. */
#define RANGE_PORTS_MIN 9

_Static_assert(2 * UINT16_MAX / RANGE_PORTS_MIN <= VIP_RANGES_MAX, "a VIP's long ranges");
_Static_assert(VIP_RANGES_MAX <= 1 << HB_RANGE_STEPS, "the search covers a VIP's ranges");

/* `any` is one. */
static uint32_t port_count(const struct plan_port *port)
{
	return port->first ? port->last - port->first + 1 : 1;
}

static bool port_is_long_range(const struct plan_port *port)
{
	return port_count(port) >= RANGE_PORTS_MIN;
}

/*
 * For each of the plan's ports, whether it goes into its VIP's list of ranges. Validation has made
 * sure that this leaves at most COMBINATIONS_MAX keys. The caller frees the result.
 */
static bool *plan_choose_ranges(const struct plan *plan)
{
	uint32_t *vip_ranges = mem_alloc(plan->vips.count, sizeof(*vip_ranges));
	bool *is_range = mem_alloc(plan->ports.count, sizeof(*is_range));
	size_t keys = 0;

	array_for_each(port, &plan->ports) {
		keys += port_is_long_range(port) ? 1 : port_count(port);
		vip_ranges[port->vip] += port_count(port) > 1;
	}
	for (size_t i = 0; i < plan->ports.count; i++) {
		const struct plan_port *port = &plan->ports.items[i];

		is_range[i] = keys > COMBINATIONS_MAX && vip_ranges[port->vip] <= VIP_RANGES_MAX
				      ? port_count(port) > 1
				      : port_is_long_range(port);
	}
	free(vip_ranges);
	return is_range;
}

static size_t plan_count_keys(const struct plan *plan)
{
	bool *is_range = plan_choose_ranges(plan);
	size_t count = 0;

	for (size_t i = 0; i < plan->ports.count; i++)
		count += is_range[i] ? 1 : port_count(&plan->ports.items[i]);
	free(is_range);
	array_for_each(service, &plan->services)
		array_for_each(backend, &service->backends)
			count += !!(backend->path.flags & HB_PATH_PEERS);
	return count;
}

uint32_t service_map_slots_needed(const struct plan *plan)
{
	size_t keys = MAX(plan->vips.count, plan_count_keys(plan));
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

static bool vip_insert(struct hb_service_map *map, uint64_t mask, struct hb_vip vip)
{
	uint32_t at = UINT32_MAX;

	for (int kicks = 0; vip.family && kicks < KICKS_MAX; kicks++) {
		struct hb_vip placed = vip;

		at = next_choice(hb_vip_hash(map, vip.word, vip.family == HB_IPV6), mask, at);
		vip = hb_service_map_at(map, at)->vip;
		hb_service_map_at(map, at)->vip = placed;
	}
	return !vip.family;
}

/* A key that is there already keeps its value. */
static bool port_insert(struct hb_service_map *map, uint64_t mask, uint64_t key, uint32_t value)
{
	uint32_t at = UINT32_MAX;

	if (hb_port_find(map, mask, key))
		return true;
	for (int kicks = 0; key && kicks < KICKS_MAX; kicks++) {
		struct hb_service_map_slot *slot;
		struct hb_service_map_slot before;

		at = next_choice(hb_port_hash(map, key), mask, at);
		slot = hb_service_map_at(map, at);
		before = *slot;
		slot->port_key = key;
		slot->port_service = value;
		key = before.port_key;
		value = before.port_service;
	}
	return !key;
}

static uint32_t port_service(const struct plan *plan, const struct plan_port *port)
{
	const struct plan_service *service = &plan->services.items[port->service];
	bool udp = port->protocol == IPPROTO_UDP;
	uint32_t listed = service->id | policies_listed(plan, service, udp);
	uint32_t flags = service->head.flags;

	if (flags & HB_SERVICE_NAT)
		return listed | HB_LISTED_NAT;
	return listed |
	       (flags & (udp ? HB_SERVICE_TRACK_UDP : HB_SERVICE_TRACK_TCP) ? HB_LISTED_TRACKED
									    : 0) |
	       (flags & HB_SERVICE_HOPS && !udp ? HB_LISTED_HOPS : 0);
}

/* The offset of a VIP's slot. It is final only once all VIPs are in. */
static uint64_t port_vip_slot(const struct hb_service_map *map, uint64_t mask,
			      const struct plan *plan, const struct plan_port *port)
{
	const struct hb_addr *address = &plan->vips.items[port->vip].address;
	struct hb_vip_match match;

	hb_vip_find(&match, map, mask, address->word, address->family == HB_IPV6);
	return match.slot;
}

static bool ports_insert(struct hb_service_map *map, uint64_t mask, const struct plan *plan,
			 const struct plan_port *port)
{
	uint64_t slot = port_vip_slot(map, mask, plan, port);
	uint32_t service = port_service(plan, port);

	if (!port->first) {
		hb_service_map_at(map, slot)->vip.any[port->protocol == IPPROTO_UDP] = service;
		return true;
	}
	for (uint32_t number = port->first; number <= port->last; number++)
		if (!port_insert(map, mask, hb_port_key(slot, port->protocol, htons(number)),
				 service))
			return false;
	return true;
}

static int range_order(const void *left, const void *right)
{
	const struct plan_port *a = left;
	const struct plan_port *b = right;

	return (int)(a->vip - b->vip) ?: a->protocol - b->protocol ?: a->first - b->first;
}

/* Validation has made sure that none overlap. */
static void ranges_insert(struct hb_service_map *map, uint64_t mask, const struct plan *plan,
			  const bool *is_range)
{
	ARRAY(struct plan_port) ranges = { 0 };
	uint32_t count = 0;

	for (size_t i = 0; i < plan->ports.count; i++)
		if (is_range[i])
			*array_push(&ranges) = plan->ports.items[i];
	array_sort(&ranges, range_order);
	array_for_each(port, &ranges) {
		struct hb_vip *vip =
			&hb_service_map_at(map, port_vip_slot(map, mask, plan, port))->vip;

		if (!vip->range_count++)
			vip->first_range = count;
		map->slots[count++].range =
			(struct hb_port_range){ hb_range_key(port->protocol, port->first),
						hb_range_key(port->protocol, port->last),
						port_service(plan, port) };
	}
	free(ranges.items);
}

static bool peers_insert(struct hb_service_map *map, uint64_t mask,
			 const struct plan_service *service)
{
	uint32_t local = 0;

	array_for_each(backend, &service->backends)
		if (backend->path.forward == HB_FORWARD_LOCAL)
			local = backend->id;
	array_for_each(backend, &service->backends)
		if (backend->path.flags & HB_PATH_PEERS && backend->path.resolved &&
		    !port_insert(map, mask, hb_peer_key(service->id, backend->path.next_mac),
				 local))
			return false;
	return true;
}

static bool service_map_fill(struct hb_service_map *map, uint64_t mask, const struct plan *plan,
			     const bool *is_range)
{
	array_for_each(vip, &plan->vips) {
		struct hb_vip entry = { .family = vip->address.family,
					.local = vip->local,
					.link = vip->link };

		memcpy(entry.word, vip->address.word, sizeof(entry.word));
		if (!vip_insert(map, mask, entry))
			return false;
	}
	for (size_t i = 0; i < plan->ports.count; i++)
		if (!is_range[i] && !ports_insert(map, mask, plan, &plan->ports.items[i]))
			return false;
	array_for_each(service, &plan->services)
		if (!peers_insert(map, mask, service))
			return false;
	ranges_insert(map, mask, plan, is_range);
	return true;
}

struct hb_service_map *service_map_build(const struct plan *plan, uint32_t slots)
{
	struct hb_service_map *map = mem_alloc(HB_SERVICE_MAP_SIZE(slots), 1);
	bool *is_range = plan_choose_ranges(plan);
	uint64_t attempt = 0;

	for (size_t i = 0; i < plan->links.count; i++)
		map->links[i] = plan->links.items[i];
	do {
		memset(map->slots, 0, slots * sizeof(*map->slots));
		map->multiplier = hb_hash_finish(++attempt) | 1;
	} while (!service_map_fill(map, hb_service_map_mask(slots), plan, is_range));
	free(is_range);
	return map;
}

void service_cache_clear(struct hb_service_cache *cache)
{
	memset(cache->no_vip, 0, sizeof(cache->no_vip));
	/* In whole words, since packets are reading them. */
	for (size_t i = 0; i < HB_CACHE_PORTS; i++) {
		__atomic_store_n(&cache->ports[i].key, 0, __ATOMIC_RELAXED);
		__atomic_store_n(&cache->ports[i].service, 0, __ATOMIC_RELAXED);
	}
}

/* A port that finds its place taken is left to the map. */
static void service_cache_add(struct hb_service_cache *cache, const struct plan *plan,
			      const struct plan_port *port, uint16_t number)
{
	const struct hb_addr *vip = &plan->vips.items[port->vip].address;
	bool ipv6 = vip->family == HB_IPV6;
	uint32_t key = hb_cached_port_key((uint32_t)htons(number) << 16, port->protocol, ipv6);
	struct hb_cached_port *cached =
		&cache->ports[hb_cached_port_index(hb_cache_hash(vip->word, ipv6), key)];

	if (cached->key)
		return;
	memcpy(cached->address, vip->word, sizeof(cached->address));
	cached->service = port_service(plan, port);
	__atomic_store_n(&cached->key, key, __ATOMIC_RELEASE);
}

void service_cache_fill(struct hb_service_cache *cache, const struct plan *plan)
{
	bool has_vip[sizeof(cache->no_vip)] = { false };

	array_for_each(vip, &plan->vips)
		has_vip[hb_cache_hash(vip->address.word, vip->address.family == HB_IPV6)] = true;
	for (size_t i = 0; i < sizeof(cache->no_vip); i++)
		cache->no_vip[i] = !has_vip[i];
	array_for_each(port, &plan->ports)
		for (uint32_t number = port->first;
		     number && !port_is_long_range(port) && number <= port->last; number++)
			service_cache_add(cache, plan, port, number);
}
