/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Leads a datagram's fragments to its flow, and hands the daemon what XDP cannot do alone. */
#pragma once

#include "balancer/icmp_reply.h"
#include "balancer/packet_ctx.h"
#include "balancer/service_lookup.h"

#define DATAGRAM_WINDOWS (5 * 16)

static __always_inline bool slow_has_room(void)
{
	struct hb_slow_rate *rate = array_at(&hb_slow_rate, 0);
	__u32 window = clock_windows();

	if (!rate)
		return false;
	if (rate->window != window)
		*rate = (struct hb_slow_rate){ .window = window };
	/* Reading first keeps a flood from passing the line between CPUs. */
	return READ_ONCE(rate->count) < HB_SLOW_PER_WINDOW &&
	       __sync_fetch_and_add(&rate->count, 1) < HB_SLOW_PER_WINDOW;
}

/* `room` is a constant, as the verifier wants. */
static __always_inline bool slow_copy(struct xdp_md *ctx, const struct hb_slow_packet *head,
				      __u32 room)
{
	struct hb_slow_packet *record = bpf_ringbuf_reserve(&hb_slow, sizeof(*record) + room, 0);
	__u64 last = head->size - 1;

	if (!record)
		return false;
	*record = *head;
	record->tick = clock_ticks();
	/* The verifier must see the bounds on the very register that is passed. */
	opaque(last);
	if (last >= room || bpf_xdp_load_bytes(ctx, 0, record + 1, last + 1)) {
		bpf_ringbuf_discard(record, 0);
		return false;
	}
	bpf_ringbuf_submit(record, 0);
	return true;
}

__noinline int slow_take(struct xdp_md *ctx, const struct hb_slow_packet *head)
{
	if (!head || !slow_has_room() ||
	    !(head->size <= HB_SLOW_FRAME_SMALL ? slow_copy(ctx, head, HB_SLOW_FRAME_SMALL)
						: slow_copy(ctx, head, HB_SLOW_FRAME_MAX)))
		return DROP(SLOW_PATH_FULL);
	count_event(head->mtu ? HB_EVENT_PACKETS_SPLIT : HB_EVENT_FRAGMENTS_HELD);
	return VERDICT_TAKEN;
}

/* In IPv6 the protocol is no part of a datagram's identity (RFC 8200, 4.5). */
static __always_inline __u64 datagram_key(const struct headers *headers)
{
	const struct hb_tuple identity = { headers->source, headers->destination, headers->id,
					   headers->ipv6 ? IPPROTO_FRAGMENT : headers->protocol,
					   headers->ipv6 };

	return hb_hash_tuple(&config.secret, &identity);
}

__noinline int fragment_note_first(const struct packet_ctx *pkt)
{
	struct hb_datagram datagram = { .window = clock_windows() };
	__u64 key;

	if (!pkt)
		return -1;
	key = datagram_key(&pkt->headers);
	datagram.ports = pkt->ports;
	datagram.protocol = pkt->protocol;
	datagram.seen = pkt->length - pkt->headers.repeated;
	return bpf_map_update_elem(&hb_datagrams, &key, &datagram, BPF_ANY);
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

/* For any fragment but the first. */
__noinline int fragment_find_flow(struct xdp_md *ctx, struct packet_ctx *pkt)
{
	struct hb_slow_packet held = { 0 };
	bool replayed = frame_replay(ctx);
	struct hb_datagram *datagram;
	__u32 size;

	if (!pkt)
		return DROP(MALFORMED);
	held.key = datagram_key(&pkt->headers);
	held.size = ETH_HLEN + pkt->length;
	datagram = datagram_find(held.key, replayed);
	/* A host that has the VIP gets the fragment as well, since the datagram may be its own. */
	if (!datagram)
		return target_unclaimed(pkt->local,
					replayed ? DROP(FRAGMENT) : slow_take(ctx, &held));
	size = pkt->length - pkt->headers.repeated;
	__sync_fetch_and_add(&datagram->seen, size);
	if (!pkt->headers.more)
		datagram->total = pkt->headers.offset + size;
	pkt_follow(pkt, datagram->ports, datagram->protocol);
	return VERDICT_NONE;
}

/*
 * For a packet that does not fit its path. An IPv6 fragment can be cut as well, which saves its
 * datagram while the sender learns the MTU. No error is sent about an error or a later fragment.
 */
static __always_inline int oversize_handle(struct xdp_md *ctx, const struct packet_ctx *pkt,
					   __u32 mtu)
{
	const struct headers *headers = &pkt->headers;
	const struct hb_slow_packet split = { .size = ETH_HLEN + pkt->length,
					      .ports = pkt->ports,
					      .mtu = mtu,
					      .repeated = headers->repeated,
					      .protocol = pkt->protocol };
	int verdict = DROP(TOO_BIG);

	if (pkt->error)
		return verdict;
	/* A first piece must still hold the transport header, and no offset may overflow. */
	if (headers->may_split && headers->size + 3 * 8 <= mtu &&
	    headers->offset + pkt->length - headers->repeated <= 0xffff)
		verdict = slow_take(ctx, &split);
	if (headers->offset || (headers->may_split && !headers->ipv6))
		return verdict;
	return reply_too_big(ctx, mtu, headers->ipv6);
}
