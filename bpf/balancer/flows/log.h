/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Writes the flow table behind. With many flows, reading an entry is a cache miss that costs more
 * than all the rest. So a packet whose entry cannot disagree with the table goes at once, and is
 * noted in its CPU's log. A full log is applied in one batch, in which the misses overlap.
 *
 * The daemon applies what a log holds before it moves a slot, and before it counts flows.
 */
#pragma once

#include "balancer/flows/batch.h"

/* A CPU logs while it writes more entries than this in a tick. Fewer flows stay in its cache. */
#define LOG_MIN_UPDATES 16384

static __always_inline bool log_lock(struct hb_flow_log *log)
{
	return __sync_bool_compare_and_swap(&log->busy, 0, 1);
}

static __always_inline void log_unlock(struct hb_flow_log *log)
{
	__sync_lock_test_and_set(&log->busy, 0);
}

static __always_inline void log_count_updates(struct hb_flow_log *log, __u32 updates, __u32 now)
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

static __always_inline bool log_is_needless(const struct hb_flow_log *log)
{
	return clock_ticks() - log->crowded_at > 1 && !flood_is_recent();
}

/* For the log's own CPU. Returns whether the log is now empty and takes more. */
__noinline int log_empty(struct hb_flow_log *log)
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
static __always_inline struct hb_flow_log *log_in_use(void)
{
	struct hb_flow_log *log =
		READ_ONCE(globals.logging_cpus) ? array_at(&hb_flow_logs, 0) : NULL;

	return log && log->logging ? log : NULL;
}

/* Returns false if the packet must be written into the flow table at once. */
static __always_inline bool log_add(struct hb_flow_log *log, __u64 hash, __u64 event)
{
	__u64 count = log->count;
	volatile struct hb_log_record *record;

	if (unlikely(count >= HB_LOG_RECORDS)) {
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
	struct hb_flow_log *log = bpf_map_lookup_percpu_elem(&hb_flow_logs, &(__u32){ 0 }, cpu);
	int result = flood_is_recent() ? HB_FLUSH_FLOODED : 0;

	/* Whatever a log has then is the last program's, and under its secret. */
	if (!log || config.rekeying)
		return result;
	if (!log_lock(log))
		return HB_FLUSH_BUSY;
	log_apply(log);
	result |= READ_ONCE(log->logging) ? HB_FLUSH_LOGGING : 0;
	log_unlock(log);
	return result;
}
