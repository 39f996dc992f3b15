/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A whole TCP or UDP packet with no options or extension headers, and its flow's backend. */
#pragma once

#include "balancer/flows/schedule.h"
#include "balancer/table_lookup.h"
#include "balancer/transport.h"

struct segment {
	struct hb_tuple tuple;
	const __u8 *header; /* of TCP or UDP */
	__u32 length; /* of the IP packet */
};

/* `protocol` and `ipv6` are constants. */
static __always_inline struct segment segment_read(void *ip, __u32 protocol, bool ipv6)
{
	const __u8 *header = ip + ip_header_size(ipv6);

	return (struct segment){ { ip_source(ip, ipv6), ip_destination(ip, ipv6),
				   *(const __u32 *)header, protocol, ipv6 },
				 header,
				 ip_length(ip, ipv6) };
}

static __always_inline __u64 segment_hash(const volatile struct hb_key *secret,
					  const struct segment *segment)
{
	__u64 hash = hb_hash_tuple(secret, &segment->tuple);

	/* Or the compiler puts the sums off, and keeps all their terms on the stack. */
	opaque(hash);
	return hash;
}

static __always_inline __u64 segment_event(const struct segment *segment)
{
	return transport_event(segment->tuple.protocol, segment->header,
			       segment->length - ip_header_size(segment->tuple.ipv6));
}

/* The entry's backend, or 0 if the packet is to change the entry. Also gives its word. */
static __always_inline __u32 segment_follow(const struct segment *segment, __u64 entry,
					    __u32 service, __u32 *word)
{
	bool udp = segment->tuple.protocol == IPPROTO_UDP;

	if (unlikely(!transport_is_plain(segment->tuple.protocol, segment->header)))
		return 0;
	if (!udp && unlikely(!(entry & HB_FLOW_DATA)) && segment_event(segment) & HB_PACKET_DATA)
		return 0;
	return flow_follow(entry, service, udp ? HB_PACKET_UDP : HB_PACKET_TCP, word);
}

/* Gives the backend, given the table's choice. `log` is from log_in_use(). */
static __always_inline __u32 segment_track(struct hb_flow_log *log, __u64 hash, __u64 event,
					   __u32 service, struct choice choice)
{
	event |= event_pack(choice.backend, 0, 0);
	return likely(log && flow_defer(log, hash, event, service, choice.slot))
		       ? choice.backend
		       : flow_schedule(hash, event, service);
}
