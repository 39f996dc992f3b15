// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "util/addr.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct hb_addr addr_from_bytes(int af, const void *bytes)
{
	struct hb_addr addr = { .family = af == AF_INET6 ? HB_IPV6 : HB_IPV4 };

	memcpy(addr.word, bytes, addr_size(&addr));
	return addr;
}

union socket_address socket_address(const struct hb_addr *address, uint16_t port)
{
	union socket_address out = { .ipv6 = { .sin6_family = addr_af(address),
					       .sin6_port = htons(port) } };

	memcpy(address->family == HB_IPV6 ? (void *)&out.ipv6.sin6_addr
					  : (void *)&out.ipv4.sin_addr,
	       address->word, addr_size(address));
	return out;
}

static int addr_parse_bare(const char *text, struct hb_addr *addr, struct error *err)
{
	int af = strchr(text, ':') ? AF_INET6 : AF_INET;
	struct in6_addr bytes;

	if (inet_pton(af, text, &bytes) == 1) {
		*addr = addr_from_bytes(af, &bytes);
		return 0;
	}
	if (strstr(text, "]:") || (af == AF_INET6 && strchr(text, ':') == strrchr(text, ':')))
		return error_set(err,
				 "\"%.64s\" is not an IP address (leave out the port, which is not "
				 "a part of it)",
				 text);
	return error_set(err, "\"%.64s\" is not an IP address", text);
}

static int addr_parse_part(const char *text, const char *end, struct hb_addr *addr,
			   struct error *err)
{
	char *part = mem_format("%.*s", (int)(end - text), text);
	int result = addr_parse_bare(part, addr, err);

	free(part);
	return result;
}

int addr_parse(const char *text, struct hb_addr *addr, struct error *err)
{
	const char *slash = strchr(text, '/');
	uint32_t bits;

	if (!slash || addr_parse_part(text, slash, addr, err))
		return addr_parse_bare(text, addr, err);
	bits = 8 * addr_size(addr);
	if (number_parse(slash + 1, bits, bits, &bits, err))
		return error_set(err,
				 "\"%.64s\" is not one address: the prefix length of one is /%u "
				 "(write %s if that is meant, or list each address)",
				 text, bits, addr_text(addr).text);
	return 0;
}

static const char *addr_special_kind(const struct hb_addr *addr)
{
	static const struct {
		const char *prefix;
		uint32_t length;
		const char *kind;
	} special[] = {
		{ "0.0.0.0", 8, "an unspecified" },	  { "::", 128, "an unspecified" },
		{ "127.0.0.0", 8, "a loopback" },	  { "::1", 128, "a loopback" },
		{ "224.0.0.0", 4, "a multicast" },	  { "ff00::", 8, "a multicast" },
		{ "255.255.255.255", 32, "a broadcast" }, { "fe80::", 10, "a link-local" },
		{ "::ffff:0:0", 96, "an IPv4-mapped" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(special); i++) {
		struct hb_addr prefix = { .family = addr->family };

		if (inet_pton(addr_af(addr), special[i].prefix, prefix.word) == 1 &&
		    addr_in_prefix(addr, &prefix, special[i].length))
			return special[i].kind;
	}
	return NULL;
}

int addr_parse_unicast(const char *text, struct hb_addr *addr, struct error *err)
{
	const char *kind;

	if (addr_parse(text, addr, err))
		return -1;
	kind = addr_special_kind(addr);
	return kind ? error_set(err, "%s is %s address, which cannot be used here%s", text, kind,
				strstr(kind, "loopback")
					? "; use one that the host has on its network"
					: "")
		    : 0;
}

void addr_mask(struct hb_addr *addr, uint32_t length)
{
	for (uint32_t i = 0; i < ARRAY_SIZE(addr->word); i++) {
		if (length <= 32 * i)
			addr->word[i] = 0;
		else if (length < 32 * (i + 1))
			addr->word[i] &= htonl(~0U << (32 * (i + 1) - length));
	}
}

int addr_parse_prefix(const char *text, struct hb_addr *addr, uint32_t *length, struct error *err)
{
	const char *slash = strchrnul(text, '/');

	if (addr_parse_part(text, slash, addr, err))
		return -1;
	*length = 8 * addr_size(addr);
	if (*slash && number_parse(slash + 1, 0, *length, length, err))
		return error_prefix(err, "prefix length of %.64s", text);
	addr_mask(addr, *length);
	return 0;
}

int addr_parse_endpoint(const char *text, struct hb_addr *addr, uint16_t *port, struct error *err)
{
	const char *colon = strrchr(text, ':');
	bool bracketed = colon && text[0] == '[' && colon[-1] == ']';
	uint32_t number;

	if (!colon || (!bracketed && colon != strchr(text, ':')))
		return error_set(err, "\"%.64s\" is not like 192.0.2.1:80 or [2001:db8::1]:80",
				 text);
	if (addr_parse_part(text + bracketed, colon - bracketed, addr, err))
		return -1;
	if (number_parse(colon + 1, 0, UINT16_MAX, &number, err))
		return error_prefix(err, "port");
	*port = number;
	return 0;
}

static bool host_is(const char *text, const char *colon, const char *name)
{
	return text + strlen(name) == colon && !strncasecmp(text, name, strlen(name));
}

int addr_parse_listener(const char *text, struct hb_addr *addr, uint16_t *port, struct error *err)
{
	const char *colon = strrchr(text, ':');
	uint32_t number;

	if (!number_parse(text, 1, UINT16_MAX, &number, err))
		return error_set(
			err,
			"a port alone does not say who may connect; write localhost:%u for "
			"this host only, or \":%u\" for every address",
			number, number);
	if (host_is(text, colon, "localhost"))
		*addr = (struct hb_addr){ { htonl(INADDR_LOOPBACK) }, HB_IPV4 };
	else if (host_is(text, colon, "") || host_is(text, colon, "*"))
		*addr = (struct hb_addr){ 0 };
	else if (colon && colon == strchr(text, ':') && colon[1] != '/' &&
		 isalpha((unsigned char)*text))
		return error_set(
			err,
			"\"%.64s\": names are not looked up; write an IP address, or localhost",
			text);
	else
		return addr_parse_endpoint(text, addr, port, err);
	if (number_parse(colon + 1, 0, UINT16_MAX, &number, err))
		return error_prefix(err, "port");
	*port = number;
	return 0;
}

struct short_text addr_text(const struct hb_addr *addr)
{
	struct short_text out;

	inet_ntop(addr_af(addr), addr->word, out.text, sizeof(out.text));
	return out;
}

struct short_text endpoint_text(const struct hb_addr *addr, uint16_t port)
{
	struct short_text out;

	snprintf(out.text, sizeof(out.text), addr->family == HB_IPV6 ? "[%.45s]:%u" : "%.45s:%u",
		 addr_text(addr).text, port);
	return out;
}

int addr_order(const struct hb_addr *left, const struct hb_addr *right)
{
	if (left->family != right->family)
		return left->family < right->family ? -1 : 1;
	return memcmp(left->word, right->word, sizeof(left->word));
}

int addr_order_unchecked(const void *left, const void *right)
{
	return addr_order(left, right);
}

bool addr_equal(const struct hb_addr *left, const struct hb_addr *right)
{
	return !addr_order(left, right);
}

bool addr_in_prefix(const struct hb_addr *addr, const struct hb_addr *prefix, uint32_t length)
{
	struct hb_addr a = *addr;
	struct hb_addr b = *prefix;

	addr_mask(&a, length);
	addr_mask(&b, length);
	return addr_equal(&a, &b);
}
