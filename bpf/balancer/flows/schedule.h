/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps each flow on the backend that it started with: what the fast path and the pipeline call. */
#pragma once

#include "balancer/flows/log.h"

/* The common case: the backend of an entry that holds and is current; else 0. Gives its word. */
static __always_inline __u32 flow_follow(__u64 entry, __u32 service, __u32 kind, __u32 *word)
{
	__u32 id = hb_flow_backend(entry);

	if (unlikely(!flow_is_current(entry)))
		return 0;
	*word = READ_ONCE(backend_get(id)->word);
	if (unlikely(!hb_backend_keeps(*word, service & HB_LISTED_ID, kind)))
		return 0;
	/* Id 0 keeps nothing. Saying so spares the caller a test. */
	__builtin_assume(id != 0);
	return id;
}

/* The same for any packet, by the entry in its home bucket. */
static __always_inline __u32 flow_established(__u64 hash, __u64 event, __u32 service)
{
	__u64 entry = event & (HB_PACKET_SYN | HB_PACKET_CLOSE) ? 0 : flow_peek(hash);
	__u32 word;

	return event_data_flag(event) & ~entry ? 0 : flow_follow(entry, service, event, &word);
}

/* With hops only a SYN shows where a connection is; a hop may take any other packet elsewhere. */
static __always_inline __u64 event_with_hops(__u64 event)
{
	return event & HB_PACKET_SYN ? event : event | HB_PACKET_UNSURE;
}

/* Notes a packet that may follow the table without a look at its entry. False if it may not. */
static __always_inline bool flow_defer(struct hb_flow_log *log, __u64 hash, __u64 event,
				       __u32 service, __u32 slot)
{
	if (unlikely(hb_exceptions_may_have(&globals.exceptions, service, slot,
					    hb_hash_fingerprint(hash)))) {
		/*
		 * A CPU that sees only exceptions never fills its log, but is faster without. And
		 * data that is still in the log would undo a RST.
		 */
		if (unlikely(log_is_needless(log) || event & HB_PACKET_RST))
			log_empty(log);
		return false;
	}
	if (unlikely(event & HB_PACKET_SYN) && !(service & HB_LISTED_HOPS) &&
	    flood_takes_syn(&log->total))
		return true;
	return log_add(log, hash, event);
}

/* Reads and writes the packet's entry now, and gives its backend. */
__noinline int flow_schedule(__u64 hash, __u64 event, __u32 service)
{
	__u32 backend = flow_established(hash, event, service);
	struct hb_flow_log *log;

	if (backend)
		return backend;
	backend = flow_track(hash, event, service & HB_LISTED_ID);
	log = array_at(&hb_flow_logs, 0);
	/* Logging is of no use to exceptions. */
	if (log && backend == event_choice(event))
		log_count_updates(log, 1, clock_ticks());
	return backend;
}
