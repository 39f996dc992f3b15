/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `hb_flow_logs`: for each CPU, the packets that it has sent on but not written into the flow
 * table. */
#pragma once

#include <linux/types.h>

#define HB_LOG_RECORDS 64

struct hb_log_record {
	__u64 hash;
	__u64 event; /* bpf/balancer/flows/event.h */
};

/* Only its own CPU adds to a log. Whoever holds `busy` may apply it. */
struct hb_flow_log {
	__u32 logging;
	__u32 count;
	__u32 busy;
	__u32 applied; /* so many of the records */
	__u32 total; /* of the records in all full logs so far */
	__u32 tick;
	__u32 updates; /* in that tick */
	__u32 crowded_at; /* the last tick with enough updates to be worth logging */
	struct hb_log_record records[HB_LOG_RECORDS];
	/* While it is applied: the records that need more than a new time, and how many wrote. */
	struct hb_log_record left[HB_LOG_RECORDS];
	__u8 left_in[1024]; /* by the low bits of a hash: the last batch that left such a record */
	__u64 batch; /* from 1 to 255, and round again */
	__u32 left_count;
	__u32 refreshed;
	__u32 flooded; /* HB_PACKET_FLOODED, or 0 */
	__u32 calm_since; /* for flood_since() */
};

/* What the program `halbach_flush` reports of one CPU's log. */
enum hb_flush_result {
	HB_FLUSH_BUSY = 1, /* the CPU is at it itself; ask again */
	HB_FLUSH_LOGGING = 2, /* it writes the flow table behind */
	HB_FLUSH_FLOODED = 4, /* some CPU has lately left a SYN untracked */
};
