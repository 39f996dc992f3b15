/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Hands the daemon the packets that XDP cannot deal with alone (include/slow_path_maps.h). */
#pragma once

#include "balancer/counters.h"
#include "balancer/rate.h"

static __always_inline bool slow_has_room(void)
{
	return rate_allows(array_at(&hb_slow_rate, 0), clock_windows(), HB_SLOW_PER_WINDOW);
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

static __always_inline bool slow_copy_any(struct xdp_md *ctx, const struct hb_slow_packet *head)
{
	if (head->size <= HB_SLOW_FRAME_SMALL)
		return slow_copy(ctx, head, HB_SLOW_FRAME_SMALL);
	if (head->size <= HB_SLOW_FRAME_MAX)
		return slow_copy(ctx, head, HB_SLOW_FRAME_MAX);
	/* The daemon replays nothing longer than that. */
	return head->mtu && head->mtu + ETH_HLEN <= HB_SLOW_FRAME_MAX &&
	       slow_copy(ctx, head, HB_SLOW_FRAME_JOINED);
}

/* Returns whether the daemon has a copy of the frame. */
__noinline int slow_take(struct xdp_md *ctx, const struct hb_slow_packet *head)
{
	if (!head || !slow_has_room() || !slow_copy_any(ctx, head))
		return false;
	count_event(head->mtu ? HB_EVENT_PACKETS_SPLIT : HB_EVENT_FRAGMENTS_HELD);
	return true;
}
