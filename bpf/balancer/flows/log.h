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
/* Beside the bits of the records that it leaves, a chunk counts those that took a write. */
#define CHUNK_UPDATE (1ULL << 32)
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

/* The other lines that opening or closing a connection takes. */
static __always_inline void log_fetch_rest(__u64 hash)
{
	const struct hb_flow_set *set = array_at(&hb_flows, flow_bucket(hash) / 2);
	const __u16 *seq = seq_at(hash, 0);

	if (!set || !seq)
		return;
	(void)READ_ONCE(set->entries[hb_flow_position(flow_bucket(hash), HB_BUCKET_ENTRIES)]);
	(void)READ_ONCE(*seq);
}

/* The flow is settled on the table's choice, and needs at most a new time; or else false. */
static __always_inline bool log_refresh(const struct log_record *record, __u64 *home, __u64 settled,
					__u64 *outcome)
{
	const __u64 time = hb_flow_pack(0, 0, HB_TICK_MASK, 0);
	const __u64 established = HB_FLOW_ESTABLISHED ^ HB_FLOW_YOUNG;
	const __u64 ignored = hb_flow_pack(~0U, 0, 0, 7 ^ HB_FLOW_SETTLED) | HB_FLOW_DATA;
	struct place place = flow_find_in_bucket(home, hb_hash_fingerprint(record->hash));
	__u64 event = record->event;
	__u64 differs = ((place.entry ^ settled ^ hb_flow_pack(0, event_choice(event), 0, 0)) & ~ignored) |
			(event_data_flag(event) & ~place.entry);

	if (likely(!differs))
		return true;
	*outcome += CHUNK_UPDATE;
	return !(differs & ~time) && place.at &&
	       __sync_bool_compare_and_swap(place.at, place.entry, (place.entry ^ differs) | established);
}

/*
 * Fetches the entries of LOG_CHUNK records, and refreshes those that need no more. BPF has no
 * prefetch, but loads that nothing waits for overlap, if few instructions lie between them. Of the
 * records in `wanted`, a bit for each, it gives those that are left.
 */
__noinline __u64 log_apply_chunk(struct flow_log *log, __u64 first, __u64 wanted)
{
	const __u64 settled = hb_flow_pack(0, 0, clock_ticks(), HB_FLOW_SETTLED);
	const struct log_record *records;
	__u64 *homes[LOG_CHUNK];
	__u64 outcome = 0;
	__u64 waiting = 0;

	if (!log || first > LOG_RECORDS - LOG_CHUNK)
		return 0;
	records = &log->records[first];
#pragma unroll
	for (int i = 0; i < LOG_CHUNK; i++)
		if (unlikely(!(*(__u64 *volatile *)&homes[i] = flow_home(records[i].hash))))
			return 0;
#pragma unroll
	for (int i = 0; i < LOG_CHUNK; i++)
		(void)READ_ONCE(*READ_ONCE(homes[i]));
#pragma unroll
	for (int i = 0; i < LOG_CHUNK; i++) {
		const struct log_record *record = &records[i];

		if (unlikely(!(wanted >> i & 1)))
			continue;
		/* A flow's records stay in order: once one is left, so are the later ones. */
		if (unlikely(record->event & (HB_PACKET_SYN | HB_PACKET_CLOSE) ||
			     waiting >> (record->hash & 63) & 1 ||
			     !log_refresh(record, READ_ONCE(homes[i]), settled, &outcome))) {
			outcome |= 1 << i;
			waiting |= 1ULL << (record->hash & 63);
		}
	}
	return outcome;
}

/* A record has no room for the service. Its backend keeps its id until the log is applied. */
static __always_inline __u32 log_track(__u64 hash, __u64 event)
{
	__u32 service = READ_ONCE(backend_get(event_choice(event))->word) >> HB_BACKEND_SERVICE_SHIFT;

	return service ? flow_track(hash, event | HB_PACKET_LOGGED, service) : 0;
}

/* For the holder of `busy`. Gives the number of records that took more than a look. */
static __always_inline __u32 log_apply(struct flow_log *log)
{
	__u32 end = READ_ONCE(log->count);
	__u64 wanted = -1ULL >> (LOG_RECORDS - end) % 64 & -1ULL << log->applied % 64;
	__u32 updates = 0;
	__u64 left = 0;

	if (log->applied >= end)
		return 0;
#pragma nounroll
	for (__u64 first = 0; first < LOG_RECORDS; first += LOG_CHUNK) {
		__u64 outcome = log_apply_chunk(log, first, wanted >> first);

		left |= outcome % CHUNK_UPDATE << first;
		updates += outcome / CHUNK_UPDATE;
	}
#pragma nounroll
	for (int i = 0; i < LOG_RECORDS && left >> i; i++)
		if (log->records[i].event & (HB_PACKET_SYN | HB_PACKET_CLOSE))
			log_fetch_rest(log->records[i].hash);
#pragma nounroll
	for (int i = 0; i < LOG_RECORDS && left >> i; i++) {
		if (left >> i & 1) {
			log_track(log->records[i].hash, log->records[i].event);
			updates++;
		}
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
