/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a packet makes of its flow's entry. Entries here are without their fingerprint. */
#pragma once

#include "balancer/flows/flood.h"
#include "balancer/flows/reuse.h"

struct transition {
	__u64 entry; /* 0 if there is to be none */
	__u32 backend; /* for the packet */
};

static __always_inline __u64 event_data_flag(__u64 event)
{
	return (event & HB_PACKET_DATA) * (HB_FLOW_DATA / HB_PACKET_DATA);
}

static __always_inline __u32 flow_first_state(__u64 event)
{
	if (event & HB_PACKET_UDP)
		return HB_FLOW_UDP_ONCE;
	if (event & HB_PACKET_CLOSE)
		return HB_FLOW_CLOSED;
	if (event & HB_PACKET_SYN)
		return HB_FLOW_OPENING;
	return flood_may_have_syn(event) ? HB_FLOW_YOUNG : HB_FLOW_STRAY;
}

/* For a packet that the table schedules. `seq`, here and below, is the entry's in `hb_seqs`. */
static __always_inline struct transition flow_begin(__u64 event, __u16 *seq, __u32 now)
{
	__u32 choice = event_choice(event);

	if (!choice || event & HB_PACKET_UNSURE)
		return (struct transition){ 0, choice };
	*seq = seq_of_first(event);
	return (struct transition){ hb_flow_pack(0, choice, now, flow_first_state(event)) |
					    event_data_flag(event),
				    choice };
}

/* The flow stays on its backend, in that state and with those flags. */
static __always_inline struct transition flow_stay(__u64 entry, __u64 event, __u32 state,
						   __u64 flags, __u32 now)
{
	__u32 backend = hb_flow_backend(entry);

	return (struct transition){ hb_flow_pack(0, backend, now, state) | flags |
					    (backend != event_choice(event) ? HB_FLOW_EXCEPTION
									    : 0),
				    backend };
}

static __always_inline __u32 flow_state_after_packet(__u64 entry, __u32 now)
{
	__u32 state = hb_flow_state(entry);
	bool established = state == HB_FLOW_ESTABLISHED || state == HB_FLOW_UDP_ESTABLISHED ||
			   (state != HB_FLOW_OPENING && hb_flow_age(entry, now) > 0);

	if (hb_flow_is_udp(entry))
		return established ? HB_FLOW_UDP_ESTABLISHED : HB_FLOW_UDP_YOUNG;
	return established ? HB_FLOW_ESTABLISHED : HB_FLOW_YOUNG;
}

static __always_inline struct transition flow_advance_closed(__u64 entry, __u64 event, __u16 *seq,
							     __u32 now)
{
	if (event & HB_PACKET_SYN) {
		if (!seq_is_overtaken(event, *seq, hb_flow_age(entry, now)))
			return flow_begin(event, seq, now);
		*seq &= ~END_SYN_UNSEEN;
	} else if (event & HB_PACKET_CLOSE) {
		/* One at another place may end a connection that is still in another CPU's log. */
		if (event & HB_PACKET_FIN && (*seq ^ seq_of_end(event, true)) & END_MASK)
			*seq = seq_of_end(event, false);
	} else if (seq_reopens(event, *seq, flood_may_have_syn(event))) {
		*seq = 0;
		return flow_stay(entry, event, HB_FLOW_YOUNG, event_data_flag(event), now);
	}
	return flow_stay(entry, event, HB_FLOW_CLOSED, entry & HB_FLOW_DATA, now);
}

/* For an entry that is not closed. */
static __always_inline struct transition flow_advance_syn(__u64 hash, __u64 entry, __u64 event,
							  __u16 *seq, __u32 service, __u32 now)
{
	__u32 digest = seq_digest(event_seq(event));
	__u32 state = hb_flow_state(entry);
	bool agrees = hb_flow_backend(entry) == event_choice(event);
	/* Where the flow's own SYN was not seen, one that is open gets the benefit of the doubt. */
	bool repeated = *seq ? *seq == digest : state != HB_FLOW_STRAY;

	if (!repeated && (!agrees || entry & HB_FLOW_REUSED))
		return (struct transition){ entry | HB_FLOW_REUSED,
					    reuse_begin(hash, event, service) };
	if (state == HB_FLOW_OPENING)
		entry = repeated ? entry | HB_FLOW_RETRIED : entry & ~HB_FLOW_RETRIED;
	if (state == HB_FLOW_STRAY && !(event & HB_PACKET_LOGGED))
		entry &= ~HB_FLOW_DATA;
	if (state == HB_FLOW_STRAY)
		state = event & HB_PACKET_LOGGED ? HB_FLOW_YOUNG : HB_FLOW_OPENING;
	*seq = digest;
	return flow_stay(entry, event, state, entry & (HB_FLOW_DATA | HB_FLOW_REUSED), now);
}

/* It is written once between two sweeps, so that CPUs can share its cache line. */
static __always_inline void handshake_note_completed(__u32 backend)
{
	__u8 *completed = &globals.handshake_completed[backend_index(backend)];

	if (unlikely(!READ_ONCE(*completed)))
		*completed = true;
}

/* For an entry that holds. */
static __always_inline struct transition flow_advance(__u64 hash, __u64 entry, __u64 event,
						      __u16 *seq, __u32 service, __u32 now)
{
	if (unlikely(entry & HB_FLOW_REUSED) && !(event & HB_PACKET_SYN)) {
		__u32 successor = reuse_resolve(hash, event, service);

		if (!successor) {
			entry &= ~HB_FLOW_REUSED;
		} else if (successor != REUSE_UNDECIDED) {
			entry = hb_flow_pack(0, successor % HB_BACKEND_IDS, now, HB_FLOW_OPENING);
			*seq = successor >> 16;
		}
	}
	if (hb_flow_state(entry) == HB_FLOW_CLOSED)
		return flow_advance_closed(entry, event, seq, now);
	if (event & HB_PACKET_SYN)
		return flow_advance_syn(hash, entry, event, seq, service, now);
	if (event & HB_PACKET_CLOSE) {
		*seq = seq_of_end(event, *seq);
		return flow_stay(entry, event, HB_FLOW_CLOSED,
				 (entry & HB_FLOW_SETTLED ? HB_FLOW_DATA : 0), now);
	}
	if (hb_flow_state(entry) == HB_FLOW_OPENING) {
		entry &= ~HB_FLOW_RETRIED;
		handshake_note_completed(hb_flow_backend(entry));
	}
	return flow_stay(entry, event, flow_state_after_packet(entry, now),
			 (entry & (HB_FLOW_DATA | HB_FLOW_REUSED)) | event_data_flag(event), now);
}
