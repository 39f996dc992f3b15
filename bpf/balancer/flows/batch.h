/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Writes a log's records into the flow table, so that their cache misses overlap. */
#pragma once

#include "balancer/flows/update.h"

/* So many lines are fetched at once. Their addresses take stack. */
#define LOG_CHUNK 16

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
static __always_inline bool log_refresh(const struct hb_log_record *record, __u64 *home,
					__u64 settled, __u32 *refreshed)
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
__noinline int log_refresh_chunk(struct hb_flow_log *log, __u64 first, __u64 wanted)
{
	const __u64 settled = hb_flow_pack(0, 0, clock_ticks(), HB_FLOW_SETTLED);
	const struct hb_log_record *records;
	void *homes[LOG_CHUNK];

	if (!log || first > HB_LOG_RECORDS - LOG_CHUNK)
		return 0;
	records = &log->records[first];
#pragma unroll
	for (int i = 0; i < LOG_CHUNK; i++)
		if (unlikely(!(*(void *volatile *)&homes[i] = flow_home(records[i].hash))))
			return 0;
	lines_fetch(homes);
#pragma unroll
	for (int i = 0; i < LOG_CHUNK; i++) {
		const struct hb_log_record *record = &records[i];
		__u8 *left_in = &log->left_in[record->hash % sizeof(log->left_in)];

		if (unlikely(!(wanted >> i & 1)))
			continue;
		/* A flow's records stay in order: once one is left, so are the later ones. */
		if (unlikely(record->event & (HB_PACKET_SYN | HB_PACKET_CLOSE) ||
			     *left_in == log->batch ||
			     !log_refresh(record, READ_ONCE(homes[i]), settled, &log->refreshed))) {
			log->left[log->left_count++ % HB_LOG_RECORDS] = *record;
			*left_in = log->batch;
		}
	}
	return 0;
}

/* Fetches the two other lines that each of so many records which were left may need. */
__noinline int log_fetch_left(const struct hb_flow_log *log, __u64 first)
{
	void *lines[LOG_CHUNK];

	if (!log || first > HB_LOG_RECORDS - LOG_CHUNK / 2)
		return 0;
#pragma unroll
	for (int i = 0; i < LOG_CHUNK / 2; i++) {
		const struct hb_log_record *record = &log->left[first + i];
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
static __always_inline __u32 log_apply(struct hb_flow_log *log)
{
	__u32 end = READ_ONCE(log->count);
	__u64 wanted = -1ULL >> (HB_LOG_RECORDS - end) % 64 & -1ULL << log->applied % 64;

	log->flooded = flood_since(&log->calm_since) ? HB_PACKET_FLOODED : 0;
	if (log->applied >= end)
		return 0;
	log->batch = log->batch % 255 + 1;
	log->left_count = 0;
	log->refreshed = 0;
#pragma nounroll
	for (__u64 first = 0; first < HB_LOG_RECORDS; first += LOG_CHUNK)
		if (first < end)
			log_refresh_chunk(log, first, wanted >> first);
#pragma nounroll
	for (__u64 i = 0; i < HB_LOG_RECORDS && i < log->left_count; i++) {
		if (i % (LOG_CHUNK / 2) == 0)
			log_fetch_left(log, i);
		log_track(log->left[i].hash, log->left[i].event | log->flooded);
	}
	log->applied = end;
	return log->refreshed + log->left_count;
}
