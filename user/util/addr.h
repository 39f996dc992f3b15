/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Parsing, printing and ordering IP addresses. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include "address.h"
#include "util/text.h"

/* The prefix length of one host, /32 or /128, may follow the address. */
int addr_parse(const char *text, struct hb_addr *addr, struct error *err);
/* Also refuses what cannot name a host on a network: multicast, loopback, link-local and so on. */
int addr_parse_unicast(const char *text, struct hb_addr *addr, struct error *err);
/* "10.0.1.0/24", or a bare address for one host. Bits past the prefix are cleared. */
int addr_parse_prefix(const char *text, struct hb_addr *addr, uint32_t *length, struct error *err);
/* "192.0.2.1:80" or "[2001:db8::1]:80". */
int addr_parse_endpoint(const char *text, struct hb_addr *addr, uint16_t *port, struct error *err);
/*
 * Where to listen: an endpoint, or "localhost:80" for 127.0.0.1. ":80" and "*:80" stand for every
 * address, and give one of family 0.
 */
int addr_parse_listener(const char *text, struct hb_addr *addr, uint16_t *port, struct error *err);

struct short_text addr_text(const struct hb_addr *addr);
struct short_text endpoint_text(const struct hb_addr *addr, uint16_t port);
/* IPv4 first, then by value. */
int addr_order(const struct hb_addr *left, const struct hb_addr *right);
bool addr_equal(const struct hb_addr *left, const struct hb_addr *right);
bool addr_in_prefix(const struct hb_addr *addr, const struct hb_addr *prefix, uint32_t length);
/* Clears the bits past the prefix. */
void addr_mask(struct hb_addr *addr, uint32_t length);

/* For arrays of plain addresses. */
#define addrs_sort_unique(a) \
	((void)pointer_to(struct hb_addr, (a)->items), array_sort_unique(a, addr_order_unchecked))
#define addrs_search(a, wanted)                        \
	((void)pointer_to(struct hb_addr, (a)->items), \
	 array_search(a, pointer_to(struct hb_addr, wanted), addr_order_unchecked))

/*
 * For arrays of structures that begin with an address, as the member `field`. None compiles for
 * backends, which may share an address: util/backend_key.h has theirs.
 */
#define addr_sort(a, field) (addr_assert_key(a, field), array_sort(a, addr_order_unchecked))
#define addr_sort_unique(a, field) \
	(addr_assert_key(a, field), array_sort_unique(a, addr_order_unchecked))
#define addr_search(a, field, wanted) \
	(addr_assert_key(a, field),   \
	 array_search(a, pointer_to(struct hb_addr, wanted), addr_order_unchecked))
#define addr_insert(a, field, wanted) \
	(addr_assert_key(a, field),   \
	 array_insert(a, pointer_to(struct hb_addr, wanted), addr_order_unchecked))

#define addr_assert_key(a, field)                                                     \
	(array_assert_key(a, field, struct hb_addr), (void)sizeof(struct {            \
		 _Static_assert(!__builtin_types_compatible_p(typeof(*(a)->items),    \
							      struct hb_backend_key), \
				"backends are not ordered by address alone");         \
		 char unused;                                                         \
	 }))
/* Only for the macros above, which check the types. */
int addr_order_unchecked(const void *left, const void *right);

/* `af` is AF_INET or AF_INET6. */
struct hb_addr addr_from_bytes(int af, const void *bytes);

union socket_address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

union socket_address socket_address(const struct hb_addr *address, uint16_t port);

static inline int addr_af(const struct hb_addr *addr)
{
	return addr->family == HB_IPV6 ? AF_INET6 : AF_INET;
}

static inline size_t addr_size(const struct hb_addr *addr)
{
	return addr->family == HB_IPV6 ? 16 : 4;
}

static inline bool addr_is_ipv6_multicast(const struct hb_addr *addr)
{
	return addr->family == HB_IPV6 && *(const uint8_t *)addr->word == 0xff;
}
