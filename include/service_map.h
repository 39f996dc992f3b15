/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `hb_directory`: which service has a VIP, protocol and port. It is two cuckoo hash tables in one
 * array element, because a lookup in the kernel's hash map costs about as much as all else that is
 * done to a packet. Like a service's table it is built aside and swapped in whole.
 */
#pragma once

#include "address.h"
#include "hash.h"

#define HB_LINKS_MAX 64
#define HB_SERVICE_MAP_MIN_SLOTS 1024
/* Beside a service's id, if it tracks that protocol: such packets seldom need the table at all. */
#define HB_SERVICE_MAP_TRACKED 0x8000
#define HB_SERVICE_MAP_HOPS 0x4000 /* its packets of that protocol carry hops */
#define HB_SERVICE_MAP_SERVICE 0x3fff

struct hb_vip {
	__be32 word[4];
	__u8 family; /* 0 in an empty slot */
	__u8 local; /* it is an address of this host too */
	__u16 link; /* 1 + the index of the link on which to answer ARP for it, or 0 */
	__u16 any[2]; /* the service that has every TCP port, and every UDP port */
};

/* The service's 16 bits above an hb_port_key(), so that one load has both; 0 in an empty slot. */
#define HB_PORT_SERVICE_SHIFT 48

#define HB_LINK_PORTS 16

struct hb_link {
	/* The devices that its frames come in on: several under a bond. */
	__u32 ports[HB_LINK_PORTS];
	__u32 tags; /* as in struct hb_path */
	__u8 mac[6];
	__u16 unused[3];
};

struct hb_service_map_slot {
	struct hb_vip vip;
	__u64 port;
};

struct hb_directory {
	struct hb_link links[HB_LINKS_MAX];
	__u64 multiplier;
	__u64 unused[3];
	struct hb_service_map_slot slots[]; /* a power of two of them */
};

#define HB_SERVICE_MAP_SIZE(slots) \
	(sizeof(struct hb_directory) + (slots) * sizeof(struct hb_service_map_slot))

/*
 * A key is in the slot of its choice 0 or of its choice 1. Slots are named by their offset in
 * bytes, which saves a shift.
 */
HB_INLINE __u64 hb_service_map_choice(__u64 hash, int choice, __u64 mask)
{
	return hash >> (choice ? 23 : 41) & mask;
}

HB_INLINE __u64 hb_service_map_mask(__u32 slots)
{
	return (slots - 1) * sizeof(struct hb_service_map_slot);
}

HB_INLINE struct hb_service_map_slot *hb_service_map_at(const struct hb_directory *service_map,
							__u64 offset)
{
	return (struct hb_service_map_slot *)((const char *)service_map->slots + offset);
}

HB_INLINE __u64 hb_vip_hash(const struct hb_directory *service_map, const __be32 *word, bool ipv6)
{
	__u64 key = word[0];

	if (ipv6) {
		key = (key << 32 | word[1]) * service_map->multiplier +
		      ((__u64)word[2] << 32 | word[3]);
		key ^= key >> 32;
	}
	return key * service_map->multiplier;
}

HB_INLINE bool hb_vip_is(const struct hb_vip *vip, const __be32 *word, bool ipv6)
{
	if (!ipv6)
		return vip->word[0] == word[0] && vip->family == HB_IPV4;
	return vip->word[3] == word[3] && vip->word[2] == word[2] && vip->word[1] == word[1] &&
	       vip->word[0] == word[0] && vip->family == HB_IPV6;
}

/* Gives the VIP, or null, and its slot. */
HB_INLINE const struct hb_vip *hb_vip_find(const struct hb_directory *service_map, __u64 mask,
					   const __be32 *word, bool ipv6, __u64 *slot)
{
	__u64 hash = hb_vip_hash(service_map, word, ipv6);

	for (int choice = 0; choice < 2; choice++) {
		const struct hb_vip *vip;

		*slot = hb_service_map_choice(hash, choice, mask);
		vip = &hb_service_map_at(service_map, *slot)->vip;
		if (__builtin_expect(hb_vip_is(vip, word, ipv6), 1))
			return vip;
	}
	return 0;
}

/* A slot's offset has 23 bits, and the protocols, 6 and 17, fit into the five low ones. */
HB_INLINE __u64 hb_port_key(__u64 vip_slot, __u32 protocol, __be16 port)
{
	return (__u64)port << 23 | vip_slot | protocol;
}

HB_INLINE __u64 hb_port_hash(const struct hb_directory *service_map, __u64 key)
{
	/* So that the port reaches the bits of both choices, however few slots there are. */
	return (key ^ key >> 23) * service_map->multiplier;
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
	return 1ULL << (HB_PORT_SERVICE_SHIFT - 1) |
	       hb_hash_finish(key) >> (65 - HB_PORT_SERVICE_SHIFT);
}

/* The service that lists this very port, or 0. */
HB_INLINE __u32 hb_port_find(const struct hb_directory *service_map, __u64 mask, __u64 key)
{
	__u64 hash = hb_port_hash(service_map, key);

	for (int choice = 0; choice < 2; choice++) {
		__u64 entry =
			hb_service_map_at(service_map, hb_service_map_choice(hash, choice, mask))
				->port;

		if (__builtin_expect(!((entry ^ key) << (64 - HB_PORT_SERVICE_SHIFT)), 1))
			return entry >> HB_PORT_SERVICE_SHIFT;
	}
	return 0;
}
