/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Writes a session's header in either version of HAProxy's PROXY protocol. */
#pragma once

#include "balancer/nat/nat_ctx.h"

#define PROXY_V2_SIGNATURE_START 0x0d0a0d0a000d0a51
#define PROXY_V2_SIGNATURE_END 0x5549540aULL
#define PROXY_V2_COMMAND 0x21
#define PROXY_V2_TCP4 0x11
#define PROXY_V2_TCP6 0x21
#define IPV6_GROUPS 8

static __always_inline void proxy_put(struct nat_ctx *nat, char character)
{
	nat->proxy[nat->proxy_size++ % PROXY_ROOM] = character;
}

/* Up to five digits. */
__noinline int proxy_put_number(struct nat_ctx *nat, __u32 number, __u32 base)
{
	__u32 power = 1;

	if (!nat || !nat_is_on())
		return 0;
	for (int i = 0; i < 4 && number / power >= base; i++)
		power *= base;
#pragma nounroll
	for (int i = 0; i < 5 && power; i++, power /= base) {
		__u32 digit = number / power % base;

		proxy_put(nat, '0' + digit + ((9 - digit) >> 31) * ('a' - '0' - 10));
	}
	return 0;
}

/* A bit for each group that "::" stands for: the first of the longest runs of zeros (RFC 5952). */
static __always_inline __u32 ipv6_elided_groups(const __be16 *groups)
{
	__u32 starts = 0;
	__u32 run = 1;

	for (int i = 0; i < IPV6_GROUPS; i++)
		starts |= (1 - is_nonzero(groups[i])) << i;
	for (int i = 1; i < IPV6_GROUPS && starts & starts >> 1; i++) {
		starts &= starts >> 1;
		run = run << 1 | 1;
	}
	return run > 1 ? (starts & -starts) * run : 0;
}

/* The client's or the VIP, and a space. */
__noinline int proxy_put_address(struct nat_ctx *nat, int of_vip)
{
	const void *address;
	__u32 elided;

	if (!nat || !nat_is_on())
		return 0;
	address = of_vip ? nat->session.vip : nat->session.client;
	if (!(nat->session.traits & HB_SESSION_CLIENT_IPV6)) {
		for (int i = 0; i < 4; i++) {
			proxy_put_number(nat, ((const __u8 *)address)[i], 10);
			proxy_put(nat, i < 3 ? '.' : ' ');
		}
		return 0;
	}
	elided = ipv6_elided_groups(address);
	opaque(elided);
	if (elided & 1)
		proxy_put(nat, ':');
#pragma nounroll
	for (int i = 0; i < IPV6_GROUPS; i++) {
		if (!(elided >> i & 1))
			proxy_put_number(nat, bpf_ntohs(((const __be16 *)address)[i]), 16);
		else if (elided >> i & 2)
			continue;
		if (i < IPV6_GROUPS - 1 || elided >> i)
			proxy_put(nat, ':');
	}
	proxy_put(nat, ' ');
	return 0;
}

static __always_inline void proxy_write_v1(struct nat_ctx *nat, bool ipv6)
{
	/* As numbers, since a text would need a map. */
	*(__be64 *)nat->proxy = bpf_cpu_to_be64(0x50524f5859205443); /* "PROXY TC" */
	nat->proxy_size = sizeof(__be64);
	proxy_put(nat, 'P');
	proxy_put(nat, '4' + 2 * ipv6);
	proxy_put(nat, ' ');
	proxy_put_address(nat, false);
	proxy_put_address(nat, true);
	proxy_put_number(nat, bpf_ntohs((__be16)nat->session.ports), 10);
	proxy_put(nat, ' ');
	proxy_put_number(nat, bpf_ntohs(nat->session.ports >> 16), 10);
	proxy_put(nat, '\r');
	proxy_put(nat, '\n');
}

/* `ipv6` is a constant. */
static __always_inline void proxy_write_v2(struct nat_ctx *nat, bool ipv6)
{
	const __u32 address_size = ipv6 ? 16 : 4;
	const __u32 size = 2 * address_size + sizeof(nat->session.ports);
	__be64 *words = (__be64 *)nat->proxy;
	void *addresses = words + 2;

	words[0] = bpf_cpu_to_be64(PROXY_V2_SIGNATURE_START);
	words[1] = bpf_cpu_to_be64(PROXY_V2_SIGNATURE_END << 32 | PROXY_V2_COMMAND << 24 |
				   (ipv6 ? PROXY_V2_TCP6 : PROXY_V2_TCP4) << 16 | size);
	header_copy(addresses, nat->session.client, address_size);
	header_copy(addresses + address_size, nat->session.vip, address_size);
	*(__u32 *)(addresses + 2 * address_size) = nat->session.ports;
	nat->proxy_size = 2 * sizeof(*words) + size;
}

/* Fills `nat->proxy`, with zeros after the header. */
__noinline int stage_proxy_header(struct packet_ctx *pkt)
{
	struct nat_ctx *nat = nat_ctx_get(pkt);
	bool ipv6;

	if (!nat)
		return STEP_NEXT;
	ipv6 = nat->session.traits & HB_SESSION_CLIENT_IPV6;
	__builtin_memset(nat->proxy, 0, sizeof(nat->proxy));
	if (!(nat->session.traits & HB_SESSION_PROXY_V2))
		proxy_write_v1(nat, ipv6);
	else if (ipv6)
		proxy_write_v2(nat, true);
	else
		proxy_write_v2(nat, false);
	return STEP_NEXT;
}
