/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Gives a datagram's later fragments the ports of its first. One that comes early must wait. */
#pragma once

#include "balancer/policies/filter.h"
#include "balancer/slow_path.h"

#define DATAGRAM_WINDOWS (5 * WINDOWS_PER_SECOND)

/* In IPv6 the protocol is no part of a datagram's identity (RFC 8200, 4.5). */
static __always_inline __u64 datagram_key(const struct ip_packet *ip)
{
	const struct hb_tuple identity = { ip->source.word, ip->destination.word, ip->id,
					   ip_is_ipv6(ip) ? IPPROTO_FRAGMENT : ip->protocol,
					   ip_is_ipv6(ip) };

	return hb_hash_tuple(&config.secret, &identity);
}

/*
 * Once a datagram is whole, another fragment with its id more likely belongs to the next. It waits
 * for that one's first fragment, and takes the old ports only when it has waited in vain.
 */
static __always_inline struct hb_datagram *datagram_find(__u64 key, bool last_try)
{
	struct hb_datagram *datagram = bpf_map_lookup_elem(&hb_datagrams, &key);

	if (!datagram)
		return NULL;
	if ((__s32)(clock_windows() - datagram->window) > DATAGRAM_WINDOWS) {
		bpf_map_delete_elem(&hb_datagrams, &key);
		return NULL;
	}
	return last_try || datagram->seen != datagram->total ? datagram : NULL;
}

static __always_inline enum step fragment_note_first(const struct packet_ctx *pkt, __u64 key)
{
	const struct hb_datagram datagram = { .ports = pkt->ports,
					      .protocol = pkt->protocol,
					      .window = clock_windows(),
					      .seen = pkt->ip.length - pkt->ip.repeated };

	bpf_map_update_elem(&hb_datagrams, &key, &datagram, BPF_ANY);
	return STEP_NEXT;
}

/* Has the daemon keep the fragment, and send it through again when its first has come. */
static __always_inline enum step fragment_hold(struct xdp_md *ctx, struct packet_ctx *pkt,
					       __u64 key)
{
	const struct hb_slow_packet held = { .key = key,
					     .size = packet_start(pkt) + pkt->ip.length };

	/* Its service is not known yet, but the global lists and the blocks need none. */
	if (!nat_may_reply(pkt->ip.source.word, ip_is_ipv6(&pkt->ip)) &&
	    packet_drop_or(pkt, filter_judge_client(0, pkt->ip.source.word, ip_is_ipv6(&pkt->ip)),
			   STEP_NEXT))
		return STEP_DROP;
	if (!slow_take(ctx, &held))
		return packet_drop(pkt, HB_DROP_SLOW_PATH_FULL);
	/* A host that has the VIP gets the fragment as well, since the datagram may be its own. */
	return pkt->local ? STEP_PASS : STEP_SLOW_PATH;
}

static __always_inline enum step fragment_follow_first(struct xdp_md *ctx, struct packet_ctx *pkt,
						       __u64 key)
{
	bool replayed = pkt->slot == PACKET_SLOT_REPLAYED;
	struct hb_datagram *datagram = datagram_find(key, replayed);
	__u32 size = pkt->ip.length - pkt->ip.repeated;

	if (!datagram)
		return replayed ? packet_drop(pkt, HB_DROP_FRAGMENT) : fragment_hold(ctx, pkt, key);
	__sync_fetch_and_add(&datagram->seen, size);
	if (!pkt->ip.more)
		datagram->total = pkt->ip.offset + size;
	packet_follow(pkt, datagram->ports, datagram->protocol);
	return STEP_NEXT;
}

__noinline int stage_fragment(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	__u64 key;

	if (!pkt)
		return STEP_PASS;
	key = datagram_key(&pkt->ip);
	return pkt->ip.offset ? fragment_follow_first(ctx, pkt, key)
			      : fragment_note_first(pkt, key);
}
