/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Reading and marking the IP headers of a socket buffer. They are copied out, because a driver may
 * leave anything past the Ethernet header in pages that direct access cannot reach.
 */
#pragma once

#include "address.h"
#include "lib/packet.h"

enum ecn {
	ECN_NOT_ECT,
	ECN_ECT_1,
	ECN_ECT_0,
	ECN_CE,
	ECN_MASK = ECN_CE,
};

union ip_header {
	struct iphdr v4;
	struct ipv6hdr v6;
	__u8 byte[sizeof(struct ipv6hdr)];
	__be16 half[sizeof(struct ipv6hdr) / 2];
};

/* What a header of either family says. */
struct ip_packet {
	struct hb_addr source;
	struct hb_addr destination;
	__u32 length; /* with the header */
	__u8 version;
	__u8 header_size;
	__u8 protocol;
	__u8 ecn;
	__u16 fragment; /* IPv4's offset and more-fragments bit */
	__be16 id; /* IPv4's */
	bool checksum_ok;
};

static __always_inline bool ip_is_ipv6(const struct ip_packet *packet)
{
	return packet->version == HB_IPV6;
}

static __always_inline void ipv4_describe(const union ip_header *header, struct ip_packet *packet)
{
	*packet = (struct ip_packet){
		.source = { { header->v4.saddr }, HB_IPV4 },
		.destination = { { header->v4.daddr }, HB_IPV4 },
		.length = ip_length(header, false),
		.version = header->v4.version,
		.header_size = header->v4.ihl * 4,
		.protocol = header->v4.protocol,
		.ecn = ip_class(header, false) & ECN_MASK,
		.fragment = bpf_ntohs(header->v4.frag_off) & (IP_OFFSET | IP_MF),
		.id = header->v4.id,
		.checksum_ok = !checksum_finish(checksum_sum(header, sizeof(header->v4))),
	};
}

static __always_inline void ipv6_describe(const union ip_header *header, struct ip_packet *packet)
{
	*packet = (struct ip_packet){
		.source.family = HB_IPV6,
		.destination.family = HB_IPV6,
		.length = ip_length(header, true),
		.version = header->v6.version,
		.header_size = sizeof(header->v6),
		.protocol = header->v6.nexthdr,
		.ecn = ip_class(header, true) & ECN_MASK,
		.checksum_ok = true,
	};
	__builtin_memcpy(packet->source.word, &header->v6.saddr, sizeof(header->v6.saddr));
	__builtin_memcpy(packet->destination.word, &header->v6.daddr, sizeof(header->v6.daddr));
}

/* False unless a header of that family is at `offset`. `checksum_ok` leaves options out. */
static __always_inline bool ip_read(struct __sk_buff *skb, __u32 offset, bool ipv6,
				    struct ip_packet *packet)
{
	union ip_header header;

	if (ipv6) {
		if (bpf_skb_load_bytes(skb, offset, &header, sizeof(header.v6)))
			return false;
		ipv6_describe(&header, packet);
	} else {
		if (bpf_skb_load_bytes(skb, offset, &header, sizeof(header.v4)))
			return false;
		ipv4_describe(&header, packet);
	}
	return packet->version == packet->source.family && packet->header_size >= sizeof(header.v4);
}

/* Also corrects the sum that a NIC may have taken over the whole packet. Returns 0 on success. */
static __always_inline long ip_write_ecn(struct __sk_buff *skb, __u32 offset, bool ipv6, __u8 ecn)
{
	union ip_header header;
	__u16 before;

	if (bpf_skb_load_bytes(skb, offset, &header, sizeof(header.v4)))
		return -1;
	before = header.half[0];
	if (ipv6) {
		header.byte[1] = (header.byte[1] & ~(ECN_MASK << 4)) | ecn << 4;
	} else {
		header.byte[1] = (header.byte[1] & ~ECN_MASK) | ecn;
		checksum_replace(&header.v4.check, before, header.half[0]);
	}
	return bpf_skb_store_bytes(skb, offset, &header, sizeof(header.v4), BPF_F_RECOMPUTE_CSUM);
}
