/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Answers the commonest questions to the service map in a third of the instructions: that an
 * address is no VIP, and which service lists a single port. What is zero here is unknown, and is
 * left to the map. The daemon clears it before it swaps that, and fills it afterwards.
 */
#pragma once

#include "address.h"
#include "hash.h"

#define HB_CACHE_ADDRESS_BITS 14
#define HB_CACHE_PORTS 8192

struct hb_cached_port {
	__be32 address[4];
	__u32 key; /* hb_cached_port_key() */
	__u32 service; /* with HB_LISTED_* flags */
	__u64 unused;
};

struct hb_service_cache {
	__u8 no_vip[1 << HB_CACHE_ADDRESS_BITS]; /* by hb_cache_hash() */
	struct hb_cached_port ports[HB_CACHE_PORTS];
};

HB_INLINE __u64 hb_cache_hash(const __be32 *address, bool ipv6)
{
	__u32 folded = ipv6 ? address[0] + address[1] + address[2] + address[3] : address[0];

	return folded * 0x9e3779b1 >> (32 - HB_CACHE_ADDRESS_BITS);
}

/* `ports` is the four bytes of the TCP or UDP header. */
HB_INLINE __u32 hb_cached_port_key(__u32 ports, __u32 protocol, bool ipv6)
{
	return (ports & 0xffff0000) | ipv6 << 8 | protocol;
}

HB_INLINE __u64 hb_cached_port_index(__u64 hash, __u32 key)
{
	return (hash + __builtin_bswap32(key) + (key & 1) * HB_CACHE_PORTS / 2) % HB_CACHE_PORTS;
}

/* The service, or 0 if the map must be asked. */
HB_INLINE __u32 hb_cached_port_service(const volatile struct hb_cached_port *port,
				       const __be32 *address, __u32 key, bool ipv6)
{
	if (port->key != key || port->address[0] != address[0])
		return 0;
	if (ipv6 && (port->address[1] != address[1] || port->address[2] != address[2] ||
		     port->address[3] != address[3]))
		return 0;
	return port->service;
}
