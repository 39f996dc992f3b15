/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Parsing, printing and ordering IP addresses. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include "address.h"
#include "util/text.h"

int addr_parse(const char *text, struct hb_addr *addr, struct error *err);
/* Also refuses what cannot name a host on a network: multicast, loopback, link-local and so on. */
int addr_parse_unicast(const char *text, struct hb_addr *addr, struct error *err);
/* "10.0.1.0/24", or a bare address for one host. Bits past the prefix are cleared. */
int addr_parse_prefix(const char *text, struct hb_addr *addr, uint32_t *length, struct error *err);
/* "192.0.2.1:80" or "[2001:db8::1]:80". */
int addr_parse_endpoint(const char *text, struct hb_addr *addr, uint16_t *port, struct error *err);

struct short_text addr_text(const struct hb_addr *addr);
struct short_text endpoint_text(const struct hb_addr *addr, uint16_t port);
/* IPv4 first, then by value. It also orders structures that begin with an address. */
int addr_order(const void *left, const void *right);
bool addr_equal(const struct hb_addr *left, const struct hb_addr *right);
bool addr_in_prefix(const struct hb_addr *addr, const struct hb_addr *prefix, uint32_t length);

/* `af` is AF_INET or AF_INET6. */
struct hb_addr addr_from_bytes(int af, const void *bytes);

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
