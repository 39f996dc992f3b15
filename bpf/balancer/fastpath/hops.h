/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The fast path for TCP under second chance. */
#pragma once

#include "balancer/hop_list.h"
#include "balancer/fastpath/segment.h"

/* In place of an XDP action. The pipeline may track the packet again, which changes nothing. */
#define FASTPATH_DECLINED (-1)

/* To the list's own backend. `sizes` has the packet's length above its length with any trailer. */
__noinline int fastpath_hops_send(struct xdp_md *ctx, const struct hb_hop_list *hops, __u64 sizes,
				  __u32 entropy, __u32 ipv6)
{
	const struct datagram inner = { sizes >> 32, entropy, ipv6 };
	const struct hb_path *path;
	const __u16 *rest;
	enum hb_drop drop;
	__u32 id;

	if (unlikely(!hops))
		return FASTPATH_DECLINED;
	id = hops->backends[0];
	rest = &hops->backends[1];
	path = path_get_live(id);
	if (unlikely((__u32)sizes > path->mtu || !path->express || !(path->flags & HB_PATH_HOPS)))
		return FASTPATH_DECLINED;
	drop = path->flags & HB_PATH_IPV6
		       ? hop_list_wrap(ctx, rest, hop_list_count(rest), path, inner, true)
		       : hop_list_wrap(ctx, rest, hop_list_count(rest), path, inner, false);
	/* The pipeline may find room for fewer. */
	if (unlikely(drop != HB_DROP_NONE))
		return FASTPATH_DECLINED;
	count_packet(&hb_traffic, id, inner.length);
	return path_action(ctx, path);
}

/* Gives the packet's backend, or 0 for a packet that must leave no trace. */
static __always_inline __u32 fastpath_hops_track(const struct segment *segment, __u64 hash,
						 __u32 service, struct choice choice)
{
	struct hb_flow_log *log = log_in_use();
	__u64 event;

	if (!log && likely(transport_is_plain(IPPROTO_TCP, segment->header))) {
		__u64 entry = flow_entry(hash);
		__u32 word;
		/* Only a SYN makes an entry, so without one there is nothing to do. */
		__u32 id = entry ? segment_follow(segment, entry, service, &word) : choice.backend;

		if (likely(id))
			return id;
	}
	event = event_with_hops(segment_event(segment));
	return unlikely(event & HB_PACKET_FOLLOWER)
		       ? 0
		       : segment_track(log, hash, event, service, choice);
}

static __always_inline int fastpath_hops(struct xdp_md *ctx, __u32 service,
					 const struct segment *segment, __u32 extent)
{
	__u64 hash = segment_hash(&config.flow_secret, segment);
	struct choice choice;
	const struct hb_hop_list *hops =
		table_find_hops_whole(service & HB_LISTED_ID, &segment->tuple, &choice.slot);

	if (unlikely(!hops || !(choice.backend = hops->backends[0])))
		return FASTPATH_DECLINED;
	/* The list of an exception would have to be rearranged. */
	if (likely(service & HB_LISTED_TRACKED) &&
	    unlikely(fastpath_hops_track(segment, hash, service, choice) != choice.backend))
		return FASTPATH_DECLINED;
	return fastpath_hops_send(ctx, hops, (__u64)segment->length << 32 | extent, hash,
				  segment->tuple.ipv6);
}
