/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* ICMP and ICMPv6, as one. */
#pragma once

#include "lib/packet.h"

#define ICMP_ECHO_REPLY 0
#define ICMP_UNREACHABLE 3
#define ICMP_PORT_UNREACHABLE 3
#define ICMP_FRAGMENTATION_NEEDED 4
#define ICMP_ECHO_REQUEST 8
#define ICMP_TIME_EXCEEDED 11
#define ICMP_PARAMETER_PROBLEM 12
#define ICMP6_UNREACHABLE 1
#define ICMP6_PORT_UNREACHABLE 4
#define ICMP6_TOO_BIG 2
#define ICMP6_PARAMETER_PROBLEM 4
#define ICMP6_ECHO_REQUEST 128
#define ICMP6_ECHO_REPLY 129

/* What ICMP and ICMPv6 have in common. */
struct icmp_header {
	__u8 type;
	__u8 code;
	__sum16 checksum;
	__be32 rest;
};

static __always_inline __u8 icmp_protocol(bool ipv6)
{
	return ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP;
}

static __always_inline bool icmp_is_error(__u8 type, bool ipv6)
{
	if (ipv6)
		return type >= ICMP6_UNREACHABLE && type <= ICMP6_PARAMETER_PROBLEM;
	return type == ICMP_UNREACHABLE || type == ICMP_TIME_EXCEEDED ||
	       type == ICMP_PARAMETER_PROBLEM;
}

static __always_inline __u32 icmp6_pseudo_sum(void *ip, __u16 length)
{
	return checksum_sum(ip_source(ip, true), 32) + bpf_htons(length) +
	       bpf_htons(IPPROTO_ICMPV6);
}

static __always_inline __u8 icmp_echo_request(bool ipv6)
{
	return ipv6 ? ICMP6_ECHO_REQUEST : ICMP_ECHO_REQUEST;
}

static __always_inline __u8 icmp_echo_reply(bool ipv6)
{
	return ipv6 ? ICMP6_ECHO_REPLY : ICMP_ECHO_REPLY;
}
