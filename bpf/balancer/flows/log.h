/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Writes the flow table behind. With many flows, reading an entry is a cache miss that costs more
 * than all the rest. So a packet whose entry cannot disagree with the table goes at once, and is
 * noted in its CPU's log. A full log is applied in one batch, in which the misses overlap.
 *
 * The daemon applies what a log holds before it moves a slot, and before it counts flows.
 */
#pragma once

#include "balancer/flows/update.h"

#define LOG_RECORDS 64
/* A CPU logs while it writes more entries than this in a tick. Fewer flows stay in its cache. */
#define LOG_MIN_UPDATES 16384

struct log_record {
	__u64 hash;
	__u64 event;
};

/* Only its own CPU adds to a log. Whoever holds `busy` may apply it. */
struct flow_log {
	__u32 logging;
	__u32 count;
	__u32 busy;
	__u32 applied; /* so many of the records */
	__u32 total; /* of the records in all full logs so far */
	__u32 tick;
	__u32 updates; /* in that tick */
	__u32 crowded_at; /* the last tick with more than LOG_MIN_UPDATES */
	struct log_record records[LOG_RECORDS];
};

PERCPU_MAP(sizeof(struct flow_log), 1) hb_flow_logs SEC(".maps");

/* BPF has no prefetch. But nothing waits for these loads, so the CPU has many under way at once. */
static __always_inline void log_fetch(const struct log_record *record)
{
	__u32 bucket = flow_bucket(record->hash);
	const struct hb_flow_set *set = array_at(&hb_flows, bucket / 2);
	const __u16 *seq;

	if (unlikely(!set))
		return;
	(void)READ_ONCE(set->entries[hb_flow_position(bucket, 0)]);
	if (likely(!(record->event & (HB_PACKET_SYN | HB_PACKET_CLOSE))))
		return;
	(void)READ_ONCE(set->entries[hb_flow_position(bucket, HB_BUCKET_ENTRIES)]);
	seq = seq_at(record->hash, 0);
	if (seq)
		(void)READ_ONCE(*seq);
}

/*
 * The common cases: the flow is settled on the table's choice, and needs at most a new time. Returns
 * false for any other.
 */
static __always_inline bool log_refresh(const struct log_record *record, __u32 now, __u32 *updates)
{
	const __u64 time = hb_flow_pack(0, 0, HB_TICK_MASK, 0);
	const __u64 checked = hb_flow_pack(0, HB_BACKEND_IDS - 1, 0, HB_FLOW_SETTLED) |
			      HB_FLOW_EXCEPTION | HB_FLOW_REUSED;
	const __u64 established = HB_FLOW_ESTABLISHED ^ HB_FLOW_YOUNG;
	__u64 *home = flow_home(record->hash);
	__u64 event = record->event;
	struct place place;
	__u64 differs;

	if (unlikely(!home || event & (HB_PACKET_SYN | HB_PACKET_CLOSE)))
		return false;
	place = flow_find_in_bucket(home, hb_hash_fingerprint(record->hash));
	differs = place.entry ^ hb_flow_pack(0, event_choice(event), now, HB_FLOW_SETTLED);
	if (unlikely(!place.at || differs & checked || event_data_flag(event) & ~place.entry))
		return false;
	if (likely(!(differs & time)))
		return true;
	++*updates;
	return __sync_bool_compare_and_swap(place.at, place.entry,
					    (place.entry ^ (differs & time)) | established);
}

/* A record has no room for the service. Its backend keeps its id until the log is applied. */
__noinline int log_track(__u64 hash, __u64 event)
{
	const struct hb_backend *backend = array_at(&hb_backends, event_choice(event));
	__u32 service = backend ? READ_ONCE(backend->word) >> HB_BACKEND_SERVICE_SHIFT : 0;

	return service ? flow_track(hash, event | HB_PACKET_LOGGED, service) : 0;
}

/* For the holder of `busy`. Gives the number of records that took more than a look. */
static __always_inline __u32 log_apply(struct flow_log *log)
{
	__u32 now = clock_ticks();
	__u32 updates = 0;
	__u32 first = log->applied;
	__u32 end = READ_ONCE(log->count);

#pragma nounroll
	for (int i = 0; i < LOG_RECORDS; i++)
		log_fetch(&log->records[i]);
#pragma nounroll
	for (__u32 i = 0; i < LOG_RECORDS; i++) {
		const struct log_record *record = &log->records[i];

		if (unlikely(i < first || i >= end) || log_refresh(record, now, &updates))
			continue;
		log_track(record->hash, record->event);
		updates++;
	}
	log->applied = end;
	return updates;
}

static __always_inline bool log_lock(struct flow_log *log)
{
	return __sync_bool_compare_and_swap(&log->busy, 0, 1);
}

static __always_inline void log_unlock(struct flow_log *log)
{
	__sync_lock_test_and_set(&log->busy, 0);
}

static __always_inline void log_count_updates(struct flow_log *log, __u32 updates, __u32 now)
{
	if (unlikely(log->tick != now)) {
		log->tick = now;
		log->updates = 0;
	}
	log->updates += updates;
	if (likely(log->updates <= LOG_MIN_UPDATES || log->crowded_at == now))
		return;
	log->crowded_at = now;
	/* A barrier: either the daemon sees that this CPU logs, or this CPU sees its marks. */
	__sync_lock_test_and_set(&log->logging, 1);
}

static __always_inline bool log_is_needed(const struct flow_log *log, __u32 now)
{
	return now - log->crowded_at <= 1;
}

/* For the log's own CPU. Returns whether the log is now empty and takes more. */
__noinline int log_empty(struct flow_log *log)
{
	if (!log || !log_lock(log))
		return false;
	log_count_updates(log, log_apply(log), clock_ticks());
	log->total += log->count;
	log->count = 0;
	log->applied = 0;
	log->logging = log_is_needed(log, clock_ticks());
	log_unlock(log);
	return log->logging;
}

/* Returns false if the packet must be written into the flow table at once. */
static __always_inline bool log_add(struct flow_log *log, __u64 hash, __u64 event)
{
	__u64 count = log->count;
	volatile struct log_record *record;

	if (unlikely(count >= LOG_RECORDS)) {
		if (!log_empty(log))
			return false;
		count = 0;
	}
	record = &log->records[count];
	record->hash = hash;
	record->event = event;
	*(volatile __u32 *)&log->count = count + 1;
	return true;
}

/* For the daemon, which runs on any CPU. Gives enum hb_flush_result. */
static __always_inline int log_flush(__u32 cpu)
{
	struct flow_log *log = bpf_map_lookup_percpu_elem(&hb_flow_logs, &(__u32){ 0 }, cpu);
	int result = flood_is_recent() ? HB_FLUSH_FLOODED : 0;

	if (!log)
		return result;
	if (!log_lock(log))
		return HB_FLUSH_BUSY;
	if (log->applied != READ_ONCE(log->count))
		log_apply(log);
	result |= READ_ONCE(log->logging) ? HB_FLUSH_LOGGING : 0;
	log_unlock(log);
	return result;
}
