/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Reads where a QUIC datagram has its destination connection id (RFC 8999, 9000 and 9369). */
#pragma once

#include "balancer/packet_ctx.h"
#include "balancer/policies/maps.h"

#define QUIC_LONG_FORM 0x80
#define QUIC_VERSION_1 1
#define QUIC_VERSION_2 0x6b3343cf
/* An Initial and a 0-RTT packet may come before a datagram's Handshake packet. */
#define QUIC_COALESCED_MAX 2
#define QUIC_NOWHERE 0x100000

/* The first four are version 1's types of long header. */
enum quic_type {
	QUIC_INITIAL,
	QUIC_0RTT,
	QUIC_HANDSHAKE,
	QUIC_RETRY,
	QUIC_OTHER_VERSION,
	QUIC_SHORT,
	QUIC_NONE,
};

/* Places count from the frame's start. */
struct quic_header {
	__u32 start;
	__u32 end; /* of the datagram */
	__u32 id_start;
	__u16 id_length; /* a short header does not tell, so there it is the most that could be */
	__u8 id_first; /* its first byte */
	__u8 type; /* enum quic_type */
};

struct quic_long_header {
	__u8 first;
	__be32 version;
	__u8 id_length;
	__u8 id_first;
} __attribute__((packed));

static __always_inline enum quic_type quic_long_type(const struct quic_long_header *wire)
{
	if (wire->version == bpf_htonl(QUIC_VERSION_1))
		return wire->first >> 4 & 3;
	return wire->version == bpf_htonl(QUIC_VERSION_2) ? ((wire->first >> 4) - 1) & 3
							  : QUIC_OTHER_VERSION;
}

/* Reads the packet at `header->start`. Gives its type. No sound packet is as short as `wire`. */
__noinline int quic_read_header(struct xdp_md *ctx, struct quic_header *header)
{
	struct quic_long_header wire;

	if (!header || !policy_is_on(HB_TABLE_QUIC_IDS) ||
	    header->start + sizeof(wire) > header->end ||
	    bpf_xdp_load_bytes(ctx, header->start, &wire, sizeof(wire)))
		return QUIC_NONE;
	if (!(wire.first & QUIC_LONG_FORM)) {
		header->id_start = header->start + 1;
		header->id_length = hb_least(header->end - header->id_start, HB_QUIC_ID_MAX);
		header->id_first = wire.version;
		return header->type = QUIC_SHORT;
	}
	header->id_start = header->start + offsetof(struct quic_long_header, id_first);
	header->id_length = wire.id_length;
	header->id_first = wire.id_first;
	if (wire.id_length > HB_QUIC_ID_MAX || header->id_start + wire.id_length > header->end)
		return QUIC_NONE;
	return header->type = quic_long_type(&wire);
}

/* Where a field ends that begins with its length, or QUIC_NOWHERE. */
__noinline __u32 quic_skip_field(struct xdp_md *ctx, __u32 start)
{
	__be32 wire;
	__u32 number;
	__u32 size;

	if (bpf_xdp_load_bytes(ctx, start, &wire, sizeof(wire)))
		return QUIC_NOWHERE;
	number = bpf_ntohl(wire);
	size = 1 << (number >> 30);
	return size > sizeof(wire)
		       ? QUIC_NOWHERE
		       : start + size + ((number << 2 >> 2) >> 8 * (sizeof(wire) - size));
}

/* Moves on to the datagram's Handshake packet. Returns whether it has one. */
static __always_inline bool quic_find_handshake(struct xdp_md *ctx, struct quic_header *header)
{
	int type = header->type;

#pragma nounroll
	for (int i = 0; i < QUIC_COALESCED_MAX && type <= QUIC_0RTT; i++) {
		/* The source id's length is below 64, so its byte reads as a varint. */
		__u32 next = quic_skip_field(ctx, header->id_start + header->id_length);

		if (type == QUIC_INITIAL)
			next = quic_skip_field(ctx, next);
		header->start = quic_skip_field(ctx, next);
		type = quic_read_header(ctx, header);
	}
	return type == QUIC_HANDSHAKE;
}

/* With room for frame_load(). */
union quic_id {
	struct hb_affinity_key key;
	__u64 room[4];
};

/* `length` is from 1 to HB_QUIC_ID_MAX. Returns whether it could. */
__noinline int quic_read_id(struct xdp_md *ctx, union quic_id *id, __u32 start, __u32 length,
			    __u32 service)
{
	if (!id || !policy_is_on(HB_TABLE_QUIC_IDS))
		return false;
	id->key = (struct hb_affinity_key){ .length = length, .service = service };
	return frame_load(ctx, start, id, length, sizeof(*id));
}
