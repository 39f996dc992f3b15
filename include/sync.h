/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the program keeps for sync. The maps have one element each while it is off.
 *
 * `hb_notes` has a word for each entry of the flow table. The program writes it whenever peers
 * should hear of the entry, and leaves the lower half zero for the daemon:
 *
 *   63        32 31    22 21        16 15   2    1       0
 *   |    hash   | origin | generation | tick | foreign | sent |
 *
 * Unless it is foreign, origin and generation are 0, or together NOTE_CONTESTED (flow_notes.h).
 *
 * An entry has only the lower half of its flow's hash. With the upper half a peer can place it in a
 * table of any size.
 */
#pragma once

#include "flow.h"

struct hb_note_set {
	__u64 notes[HB_SET_ENTRIES];
};

#define HB_NOTE_SENT 1 /* as it was at that tick */
#define HB_NOTE_FOREIGN 2 /* it is from that origin, until a packet gives it another tick */

/* Mixed with the fingerprint, so that a note which an earlier entry has left names another set. */
HB_INLINE __u64 hb_note_new(__u64 hash)
{
	return (hash >> 32 ^ hb_hash_fingerprint(hash)) << 32;
}

enum hb_phase {
	HB_PHASE_UNSHARED, /* a flood could have made it */
	HB_PHASE_OPEN,
	HB_PHASE_CLOSED, /* it may be half-closed */
};

HB_INLINE enum hb_phase hb_flow_phase(__u64 entry)
{
	if (entry & HB_FLOW_SETTLED || hb_flow_state(entry) == HB_FLOW_UDP_ONCE)
		return HB_PHASE_OPEN;
	return hb_flow_state(entry) == HB_FLOW_CLOSED && entry & HB_FLOW_DATA ? HB_PHASE_CLOSED
									      : HB_PHASE_UNSHARED;
}

/*
 * `hb_changes`: bytes that the program sets and the daemon clears, to say where to look for news.
 * The first half is for the flow table's sets, and the second for the sessions' slots. In larger
 * tables, places that are HB_CHANGES apart share one.
 */
#define HB_CHANGES (1 << 20)
#define HB_LINE_CHANGES 64

struct hb_change_line {
	__u8 changed[HB_LINE_CHANGES];
};

#define HB_ORIGINS 1024
#define HB_GENERATIONS 64

/* A balancer that flows have come from. A part of the global variable, for the daemon alone. */
struct hb_origin {
	__u32 incarnation; /* its `hb_config.incarnation`; 0 after the last */
	__u32 used_at; /* a tick */
	__u8 generation; /* it rises with each dump that is fetched from there */
	__u8 complete; /* that dump has ended, so flows of other generations are gone */
	__u16 unused;
};
