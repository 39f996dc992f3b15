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
#define LOG_CHUNK 16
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
	/* While it is applied: the records that need more than a new time, and how many wrote. */
	struct log_record left[LOG_RECORDS];
	__u64 left_hashes; /* a bit for the low six bits of each */
	__u32 left_count;
	__u32 refreshed;
};

PERCPU_MAP(sizeof(struct flow_log), 1) hb_flow_logs SEC(".maps");

/*
 * BPF has no prefetch. But loads that nothing waits for overlap, if few instructions lie between
 * them. So the addresses are worked out first.
 */
static __always_inline void lines_fetch(void *const *lines)
{
#pragma unroll
	for (int i = 0; i < LOG_CHUNK; i++)
		(void)READ_ONCE(*(const __u8 *)READ_ONCE(lines[i]));
}

/* The flow is settled on the table's choice, and needs at most a new time; or else false. */
static __always_inline bool log_refresh(const struct log_record *record, __u64 *home, __u64 settled,
					__u32 *refreshed)
{
	const __u64 time = hb_flow_pack(0, 0, HB_TICK_MASK, 0);
	const __u64 established = HB_FLOW_ESTABLISHED ^ HB_FLOW_YOUNG;
	const __u64 ignored = hb_flow_pack(~0U, 0, 0, 7 ^ HB_FLOW_SETTLED) | HB_FLOW_DATA;
	struct place place = flow_find_in_bucket(home, hb_hash_fingerprint(record->hash));
	__u64 event = record->event;
	__u64 differs =
		((place.entry ^ settled ^ hb_flow_pack(0, event_choice(event), 0, 0)) & ~ignored) |
		(event_data_flag(event) & ~place.entry);

	if (likely(!differs))
		return true;
	++*refreshed;
	return !(differs & ~time) && place.at &&
	       __sync_bool_compare_and_swap(place.at, place.entry,
					    (place.entry ^ differs) | established);
}

/* Refreshes the entries of LOG_CHUNK records, or leaves them. `wanted` has a bit for each. */
__noinline int log_refresh_chunk(struct flow_log *log, __u64 first, __u64 wanted)
{
	const __u64 settled = hb_flow_pack(0, 0, clock_ticks(), HB_FLOW_SETTLED);
	const struct log_record *records;
	void *homes[LOG_CHUNK];

	if (!log || first > LOG_RECORDS - LOG_CHUNK)
		return 0;
	records = &log->records[first];
#pragma unroll
	for (int i = 0; i < LOG_CHUNK; i++)
		if (unlikely(!(*(void *volatile *)&homes[i] = flow_home(records[i].hash))))
			return 0;
	lines_fetch(homes);
#pragma unroll
	for (int i = 0; i < LOG_CHUNK; i++) {
		const struct log_record *record = &records[i];

		if (unlikely(!(wanted >> i & 1)))
			continue;
		/* A flow's records stay in order: once one is left, so are the later ones. */
		if (unlikely(record->event & (HB_PACKET_SYN | HB_PACKET_CLOSE) ||
			     log->left_hashes >> (record->hash & 63) & 1 ||
			     !log_refresh(record, READ_ONCE(homes[i]), settled, &log->refreshed))) {
			log->left[log->left_count++ % LOG_RECORDS] = *record;
			log->left_hashes |= 1ULL << (record->hash & 63);
		}
	}
	return 0;
}

/* Fetches the two other lines that each of so many records which were left may need. */
__noinline int log_fetch_left(const struct flow_log *log, __u64 first)
{
	void *lines[LOG_CHUNK];

	if (!log || first > LOG_RECORDS - LOG_CHUNK / 2)
		return 0;
#pragma unroll
	for (int i = 0; i < LOG_CHUNK / 2; i++) {
		const struct log_record *record = &log->left[first + i];
		/* Any other needs no sequence number, and fetches that of the first set instead. */
		__u64 seq_hash = record->hash &
				 -is_nonzero(record->event & (HB_PACKET_SYN | HB_PACKET_CLOSE));

		if (unlikely(!(*(void *volatile *)&lines[2 * i] =
				       flow_bucket_at(flow_bucket(record->hash) ^ 1)) ||
			     !(*(void *volatile *)&lines[2 * i + 1] = seq_at(seq_hash, 0))))
			return 0;
	}
	lines_fetch(lines);
	return 0;
}

/* A record has no room for the service. Its backend keeps its id until the log is applied. */
__noinline int log_track(__u64 hash, __u64 event)
{
	__u32 service =
		READ_ONCE(backend_get(event_choice(event))->word) >> HB_BACKEND_SERVICE_SHIFT;

	return service ? flow_track(hash, event | HB_PACKET_LOGGED, service) : 0;
}

/* For the holder of `busy`. Gives the number of records that took more than a look. */
static __always_inline __u32 log_apply(struct flow_log *log)
{
	__u32 end = READ_ONCE(log->count);
	__u64 wanted = -1ULL >> (LOG_RECORDS - end) % 64 & -1ULL << log->applied % 64;

	if (log->applied >= end)
		return 0;
	log->left_hashes = 0;
	log->left_count = 0;
	log->refreshed = 0;
#pragma nounroll
	for (__u64 first = 0; first < LOG_RECORDS; first += LOG_CHUNK)
		if (first < end)
			log_refresh_chunk(log, first, wanted >> first);
#pragma nounroll
	for (__u64 i = 0; i < LOG_RECORDS && i < log->left_count; i++) {
		if (i % (LOG_CHUNK / 2) == 0)
			log_fetch_left(log, i);
		log_track(log->left[i].hash, log->left[i].event);
	}
	log->applied = end;
	return log->refreshed + log->left_count;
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
	/* Also a barrier: either the daemon sees that this CPU logs, or this CPU sees its marks. */
	if (!__sync_lock_test_and_set(&log->logging, 1))
		__sync_fetch_and_add(&globals.logging_cpus, 1);
}

static __always_inline bool log_is_needless(const struct flow_log *log)
{
	return clock_ticks() - log->crowded_at > 1 && !flood_is_recent();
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
	if (log_is_needless(log) && __sync_lock_test_and_set(&log->logging, 0))
		__sync_fetch_and_add(&globals.logging_cpus, -1);
	log_unlock(log);
	return log->logging;
}

/* This CPU's log, if it is logging. */
static __always_inline struct flow_log *log_in_use(void)
{
	struct flow_log *log = READ_ONCE(globals.logging_cpus) ? array_at(&hb_flow_logs, 0) : NULL;

	return log && log->logging ? log : NULL;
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
	log_apply(log);
	result |= READ_ONCE(log->logging) ? HB_FLUSH_LOGGING : 0;
	log_unlock(log);
	return result;
}
