/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Wire formats and checksums, for every BPF program here. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

/* libbpf has these two from 1.6 on. */
#ifndef likely
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif
#define READ_ONCE(place) (*(const volatile typeof(place) *)&(place))
/* Hides a value's origin from the compiler, which would drop a check that the verifier needs. */
#define opaque(variable) asm volatile("" : "+r"(variable))

/* 1 or 0, with no branch: the verifier of Linux 6.1 would follow every combination of those. */
static __always_inline __u64 is_nonzero(__u32 number)
{
	__u64 negated = -(__u64)number;

	opaque(negated);
	return negated >> 63;
}

#define IP_VERSION_AND_SIZE 0x45 /* the first byte of an IPv4 header without options */
#define IP_DF 0x4000
#define IP_MF 0x2000
#define IP_OFFSET 0x1fff
#define DEFAULT_TTL 64

#define TCP_FLAGS_OFFSET 13
#define TCP_FIN 0x01
#define TCP_SYN 0x02
#define TCP_RST 0x04
#define TCP_ACK 0x10

/* With no checksum, key or sequence number. */
struct gre_header {
	__be16 flags;
	__be16 protocol;
};

/* Variant 0. The first byte is the variant (2 bits), the control bit and the options' length. */
struct gue_header {
	__u8 variant_and_length;
	__u8 protocol;
	__be16 flags;
};

#define EXTENSIONS_MAX 8
#define IP6_OFFSET 0xfff8
#define IP6_MF 1

/* The first eight bytes of an extension header. The last six are those of a fragment header. */
struct extension {
	__u8 next;
	__u8 size; /* in units of 8 bytes, after the first */
	__be16 fragment;
	__be32 id;
};

static __always_inline bool protocol_is_extension(__u8 protocol)
{
	return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
	       protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_FRAGMENT;
}

static __always_inline __u32 ip_header_size(bool ipv6)
{
	return ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
}

static __always_inline __be16 ip_ethertype(bool ipv6)
{
	return ipv6 ? bpf_htons(ETH_P_IPV6) : bpf_htons(ETH_P_IP);
}

static __always_inline __be32 *ip_source(void *ip, bool ipv6)
{
	return ip + (ipv6 ? offsetof(struct ipv6hdr, saddr) : offsetof(struct iphdr, saddr));
}

static __always_inline __be32 *ip_destination(void *ip, bool ipv6)
{
	return ip_source(ip, ipv6) + (ipv6 ? 4 : 1);
}

static __always_inline __u8 ip_protocol(const void *ip, bool ipv6)
{
	return ipv6 ? ((const struct ipv6hdr *)ip)->nexthdr : ((const struct iphdr *)ip)->protocol;
}

/* Of the whole packet, as its header claims. */
static __always_inline __u32 ip_length(const void *ip, bool ipv6)
{
	if (ipv6)
		return sizeof(struct ipv6hdr) +
		       bpf_ntohs(((const struct ipv6hdr *)ip)->payload_len);
	return bpf_ntohs(((const struct iphdr *)ip)->tot_len);
}

/* DSCP and ECN. */
static __always_inline __u8 ip_class(const void *ip, bool ipv6)
{
	return ipv6 ? bpf_ntohs(*(const __be16 *)ip) >> 4 : ((const struct iphdr *)ip)->tos;
}

static __always_inline bool address_equal(const __be32 *a, const __be32 *b, bool ipv6)
{
	return a[0] == b[0] && (!ipv6 || (a[1] == b[1] && a[2] == b[2] && a[3] == b[3]));
}

/* Sums are of 16-bit words as they lie in memory, so no byte order is ever changed. */
static __always_inline __sum16 checksum_finish(__u32 sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	return ~(sum + (sum >> 16));
}

/* `size` is an even constant. */
static __always_inline __u32 checksum_sum(const void *data, __u32 size)
{
	const __u16 *words = data;
	__u32 sum = 0;

	for (__u32 i = 0; i < size / 2; i++)
		sum += words[i];
	return sum;
}

/* RFC 1624. */
static __always_inline void checksum_replace(__sum16 *checksum, __u16 before, __u16 after)
{
	*checksum = checksum_finish((__u16) ~*checksum + (__u16)~before + after);
}

/* In whole words; for a plain memcpy to or from a packet, the compiler would move single bytes. */
static __always_inline void header_copy(void *to, const void *from, __u32 size)
{
	__u32 done = 0;

#pragma unroll
	for (; done + 8 <= size; done += 8)
		*(__u64 *)(to + done) = *(const __u64 *)(from + done);
	if (size & 4)
		*(__u32 *)(to + done) = *(const __u32 *)(from + done);
	if (size & 2)
		*(__u16 *)(to + size - 2) = *(const __u16 *)(from + size - 2);
}
