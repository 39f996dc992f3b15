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
#define HB_DIRECTORY_MIN_SLOTS 1024
/* Beside a service's id, if it tracks that protocol: such packets seldom need the table at all. */
#define HB_DIRECTORY_TRACKED 0x8000

struct hb_vip {
	__be32 word[4];
	__u8 family; /* 0 in an empty slot */
	__u8 local; /* it is an address of this host too */
	__u16 link; /* 1 + the index of the link on which to answer ARP for it, or 0 */
	__u16 any[2]; /* the service that has every TCP port, and every UDP port */
};

struct hb_port {
	__u32 owner; /* hb_port_owner(); 0 in an empty slot */
	__be16 port;
	__u16 service;
};

struct hb_link {
	__u32 ifindex;
	__u8 mac[6];
	__u16 unused;
};

struct hb_directory_slot {
	struct hb_vip vip;
	struct hb_port port;
};

struct hb_directory {
	struct hb_link links[HB_LINKS_MAX];
	__u64 multiplier;
	__u64 unused[3];
	struct hb_directory_slot slots[]; /* hb_root.directory_mask + 1 of them */
};

#define HB_DIRECTORY_SIZE(slots) \
	(sizeof(struct hb_directory) + (slots) * sizeof(struct hb_directory_slot))

/* A key is in the slot of its choice 0 or of its choice 1. */
HB_INLINE __u32 hb_directory_choice(__u64 hash, int choice, __u32 mask)
{
	return hash >> (choice ? 28 : 46) & mask;
}

HB_INLINE __u64 hb_vip_hash(const struct hb_directory *directory, const __be32 *word, bool ipv6)
{
	__u64 key = word[0];

	if (ipv6) {
		key = (key << 32 | word[1]) * directory->multiplier +
		      ((__u64)word[2] << 32 | word[3]);
		key ^= key >> 32;
	}
	return key * directory->multiplier;
}

HB_INLINE bool hb_vip_is(const struct hb_vip *vip, const __be32 *word, bool ipv6)
{
	if (!ipv6)
		return vip->word[0] == word[0] && vip->family == HB_IPV4;
	return vip->word[3] == word[3] && vip->word[2] == word[2] && vip->word[1] == word[1] &&
	       vip->word[0] == word[0] && vip->family == HB_IPV6;
}

/* Gives the VIP, or null, and the index of its slot. */
HB_INLINE const struct hb_vip *hb_vip_find(const struct hb_directory *directory, __u32 mask,
					   const __be32 *word, bool ipv6, __u32 *index)
{
	__u64 hash = hb_vip_hash(directory, word, ipv6);

	for (int choice = 0; choice < 2; choice++) {
		*index = hb_directory_choice(hash, choice, mask);
		if (hb_vip_is(&directory->slots[*index].vip, word, ipv6))
			return &directory->slots[*index].vip;
	}
	return 0;
}

HB_INLINE __u32 hb_port_owner(__u32 vip_index, __u32 protocol)
{
	return vip_index << 8 | protocol;
}

HB_INLINE __u64 hb_port_hash(const struct hb_directory *directory, __u32 owner, __be16 port)
{
	return (((__u64)port << 16) + owner + ((__u64)owner << 32)) * directory->multiplier;
}

/* The service that lists this very port, or 0. */
HB_INLINE __u32 hb_port_find(const struct hb_directory *directory, __u32 mask, __u32 owner,
			     __be16 port)
{
	__u64 hash = hb_port_hash(directory, owner, port);

	for (int choice = 0; choice < 2; choice++) {
		const struct hb_port *slot =
			&directory->slots[hb_directory_choice(hash, choice, mask)].port;

		if (slot->owner == owner && slot->port == port)
			return slot->service;
	}
	return 0;
}
