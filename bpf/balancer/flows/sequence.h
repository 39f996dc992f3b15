/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What sequence numbers tell about a TCP flow. `hb_seqs` has 16 bits for each entry: a digest of
 * the SYN's number while the flow is open, or 0 if that was not seen; and roughly where it ended,
 * once it is closed.
 */
#pragma once

#include "balancer/flows/event.h"
#include "balancer/flows/table.h"

/* An end is kept in KiB, beside two flags. It includes the ACKs that follow a FIN. */
#define END_SHIFT 10
#define END_MASK 0x3fff
#define END_FIN 0x4000
#define END_SYN_UNSEEN 0x8000
/* What lies up to so many KiB before the end belongs to the connection that has ended. */
#define END_WINDOW 256

/* For the entry at that position in the flow's set. */
static __always_inline __u16 *seq_at(__u64 hash, __u64 position)
{
	struct hb_seq_set *set = array_at(&hb_seqs, flow_bucket(hash) / 2);

	opaque(position);
	return set ? &set->seqs[position % HB_SET_ENTRIES] : NULL;
}

static __always_inline __u32 seq_digest(__u32 seq)
{
	return (__u16)(seq ^ seq >> 16) ?: 1;
}

static __always_inline __u32 seq_of_end(__u64 event, bool syn_seen)
{
	return ((event_seq(event) + 1) >> END_SHIFT & END_MASK) |
	       (event & HB_PACKET_FIN ? END_FIN : 0) | (syn_seen ? 0 : END_SYN_UNSEEN);
}

/* For an entry that the packet makes. */
static __always_inline __u32 seq_of_first(__u64 event)
{
	if (event & HB_PACKET_CLOSE)
		return seq_of_end(event, false);
	return event & HB_PACKET_SYN ? seq_digest(event_seq(event)) : 0;
}

static __always_inline bool seq_is_before_end(__u64 event, __u32 end)
{
	return ((end - (event_seq(event) >> END_SHIFT)) & END_MASK) < END_WINDOW;
}

/* Whether a SYN has waited in one CPU's log, while another CPU noted its connection's close. */
static __always_inline bool seq_is_overtaken(__u64 event, __u32 end, __s32 age)
{
	return event & HB_PACKET_LOGGED && age <= 1 && end & END_SYN_UNSEEN &&
	       seq_is_before_end(event, end);
}

/* Whether a packet without SYN, FIN or RST shows that a closed flow is open. */
static __always_inline bool seq_reopens(__u64 event, __u32 end, bool flooded)
{
	/* Data may be sent again after a FIN. Any other shows that the close was invalid. */
	if (event & HB_PACKET_DATA)
		return !(end & END_FIN && seq_is_before_end(event, end));
	/* It ends the handshake of a new connection, whose SYN a flood left untracked. */
	return flooded && end && (end ^ event_seq(event) >> END_SHIFT) & END_MASK;
}
