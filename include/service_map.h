/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `hb_service_map`: which service has a VIP, protocol and port. It is one array element, because a
 * lookup in the kernel's hash map costs about as much as all else that is done to a packet. VIPs
 * and single ports are in cuckoo hash tables, and each VIP's port ranges in a sorted list. Like a
 * service's table it is built aside and swapped in whole.
 */
#pragma once

#include "address.h"
#include "hash.h"

#define HB_LINKS_MAX 64
#define HB_LINK_ANY 0xffff
#define HB_SERVICE_MAP_MIN_SLOTS 1024

/* A service as the map lists it for one protocol: its id with these flags, or 0 for none. */
enum hb_listed {
	HB_LISTED_ID = 0xffff,
	HB_LISTED_TRACKED = 1 << 16,
	HB_LISTED_HOPS = 1 << 17, /* its packets carry hops */
	HB_LISTED_NAT = 1 << 18,
	HB_LISTED_FILTERED = 1 << 19, /* by its own lists, the global ones or a block */
	HB_LISTED_LIMITED = 1 << 20,
	HB_LISTED_LEAST = 1 << 21,
	HB_LISTED_PERSIST = 1 << 22,
	HB_LISTED_QUIC = 1 << 23,
};

/* These leave a flow's packets alone once it is open. */
#define HB_LISTED_OPENINGS (HB_LISTED_LIMITED | HB_LISTED_LEAST)
#define HB_LISTED_POLICIES (HB_LISTED_OPENINGS | HB_LISTED_PERSIST | HB_LISTED_QUIC)
/* Any other flag asks for more for every packet. */
#define HB_LISTED_EXTRAS (~(HB_LISTED_ID | HB_LISTED_TRACKED | HB_LISTED_OPENINGS))

struct hb_vip {
	__be32 word[4];
	__u8 family; /* 0 in an empty slot */
	__u8 local; /* it is an address of this host too */
	__u16 link; /* where to answer ARP for it: 1 + a link's index, HB_LINK_ANY, or 0 */
	__u32 any[2]; /* the service that has every TCP port, and every UDP port */
	__u32 first_range; /* the index of a slot */
	__u32 range_count;
};

/* Both ends are from hb_range_key(), and belong to the range. */
struct hb_port_range {
	__u32 first;
	__u32 last;
	__u32 service;
};

/* A binary search of so many steps covers one VIP's ranges. */
#define HB_RANGE_STEPS 14

#define HB_LINK_PORTS 16

struct hb_link {
	/* The devices that its frames come in on: several under a bond. */
	__u32 ports[HB_LINK_PORTS];
	__u32 tags; /* as in struct hb_path */
	__u8 mac[6];
	__u16 unused[3];
};

/* One cache line, with a place in each of the three tables. They have nothing else in common. */
struct hb_service_map_slot {
	__u64 port_key; /* 0 if empty */
	__u32 port_service;
	struct hb_vip vip;
	struct hb_port_range range;
	__u32 unused;
};

struct hb_service_map {
	struct hb_link links[HB_LINKS_MAX];
	__u64 multiplier;
	__u64 unused[7];
	struct hb_service_map_slot slots[]; /* a power of two of them */
};

#define HB_SERVICE_MAP_SIZE(slots) \
	(sizeof(struct hb_service_map) + (slots) * sizeof(struct hb_service_map_slot))

/* A VIP that has been found, and where to look for its ports. */
struct hb_vip_match {
	const struct hb_service_map *map;
	const struct hb_vip *vip;
	__u64 mask;
	__u64 slot;
};

/*
 * A key is in the slot of its choice 0 or of its choice 1. Slots are named by their offset in
 * bytes, which saves a shift.
 */
HB_INLINE __u64 hb_service_map_choice(__u64 hash, int choice, __u64 mask)
{
	return hash >> (choice ? 22 : 40) & mask;
}

HB_INLINE __u64 hb_service_map_mask(__u32 slots)
{
	return (slots - 1) * sizeof(struct hb_service_map_slot);
}

HB_INLINE struct hb_service_map_slot *hb_service_map_at(const struct hb_service_map *map,
							__u64 offset)
{
	return (struct hb_service_map_slot *)((const char *)map->slots + offset);
}

HB_INLINE __u64 hb_vip_hash(const struct hb_service_map *map, const __be32 *word, bool ipv6)
{
	__u64 key = word[0];

	if (ipv6) {
		key = (key << 32 | word[1]) * map->multiplier + ((__u64)word[2] << 32 | word[3]);
		key ^= key >> 32;
	}
	return key * map->multiplier;
}

HB_INLINE bool hb_vip_is(const struct hb_vip *vip, const __be32 *word, bool ipv6)
{
	if (!ipv6)
		return vip->word[0] == word[0] && vip->family == HB_IPV4;
	return vip->word[3] == word[3] && vip->word[2] == word[2] && vip->word[1] == word[1] &&
	       vip->word[0] == word[0] && vip->family == HB_IPV6;
}

/* False if the address is no VIP. */
HB_INLINE bool hb_vip_find(struct hb_vip_match *match, const struct hb_service_map *map, __u64 mask,
			   const __be32 *word, bool ipv6)
{
	__u64 hash = hb_vip_hash(map, word, ipv6);

	for (int choice = 0; choice < 2; choice++) {
		__u64 slot = hb_service_map_choice(hash, choice, mask);

		*match = (struct hb_vip_match){ map, &hb_service_map_at(map, slot)->vip, mask,
						slot };
		if (__builtin_expect(hb_vip_is(match->vip, word, ipv6), 1))
			return true;
	}
	return false;
}

/* A slot's offset has 24 bits, and the protocols, 6 and 17, fit into the six low ones. */
HB_INLINE __u64 hb_port_key(__u64 vip_slot, __u32 protocol, __be16 port)
{
	return (__u64)port << 24 | vip_slot | protocol;
}

HB_INLINE __u64 hb_port_hash(const struct hb_service_map *map, __u64 key)
{
	/* So that the port reaches the bits of both choices, however few slots there are. */
	return (key ^ key >> 24) * map->multiplier;
}

/*
 * Where this host is a backend of an l2 service, the MACs of the service's other backends share the
 * ports' table. Each leads to this host's backend id.
 */
HB_INLINE __u64 hb_peer_key(__u32 service, const __u8 *mac)
{
	__u64 key = service;

	for (int i = 0; i < 6; i++)
		key = key << 8 | mac[i];
	return 1ULL << 63 | hb_hash_finish(key);
}

/* What the ports' table has under that key, or 0. */
HB_INLINE __u32 hb_port_find(const struct hb_service_map *map, __u64 mask, __u64 key)
{
	__u64 hash = hb_port_hash(map, key);

	for (int choice = 0; choice < 2; choice++) {
		const struct hb_service_map_slot *slot =
			hb_service_map_at(map, hb_service_map_choice(hash, choice, mask));

		if (__builtin_expect(slot->port_key == key, 1))
			return slot->port_service;
	}
	return 0;
}

/* `port` is in host order. */
HB_INLINE __u32 hb_range_key(__u32 protocol, __u16 port)
{
	return protocol << 16 | port;
}

HB_INLINE const struct hb_port_range *hb_range_at(const struct hb_vip_match *match, __u64 index)
{
	return &hb_service_map_at(match->map,
				  index * sizeof(struct hb_service_map_slot) & match->mask)
			->range;
}

HB_INLINE __u32 hb_range_find(const struct hb_vip_match *match, __u32 key)
{
	__u32 count = match->vip->range_count;
	__u32 index = match->vip->first_range;
	const struct hb_port_range *range;

	if (!count)
		return 0;
	for (int step = 0; step < HB_RANGE_STEPS && count > 1; step++) {
		__u32 half = count / 2;

		if (hb_range_at(match, index + half)->first <= key)
			index += half;
		count -= half;
	}
	range = hb_range_at(match, index);
	return range->first <= key && key <= range->last ? range->service : 0;
}

/* The service that lists the port, alone or in a range; or else the one that has every port. */
HB_INLINE __u32 hb_service_find(const struct hb_vip_match *match, __u32 protocol, __be16 port)
{
	const __u32 udp = 17;
	__u32 service =
		hb_port_find(match->map, match->mask, hb_port_key(match->slot, protocol, port));

	if (__builtin_expect(service != 0, 1))
		return service;
	service = hb_range_find(match, hb_range_key(protocol, __builtin_bswap16(port)));
	/* Volatile, or the compiler makes an index of the test, which the verifier cannot bound. */
	return service
		       ?: protocol == udp ? *(const volatile __u32 *)&match->vip->any[1]
					  : *(const volatile __u32 *)&match->vip->any[0];
}
