/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The balancer's one global variable, which libbpf makes into the map `halbach_.bss`. It has what
 * most packets read, because its address is a constant: a lookup in any other array takes ten
 * instructions, even where the verifier inlines it.
 */
#pragma once

#include "device_notes.h"
#include "exception_map.h"
#include "nat.h"
#include "own_macs.h"
#include "policy/filter.h"
#include "policy/samples.h"
#include "service_cache.h"
#include "sync.h"

#define HB_GLOBALS_MAP "halbach_.bss"

struct hb_globals {
	__u32 capturing; /* `hb_capture` may be on; the program clears this when it is not */
	__u32 logging_cpus; /* how many write the flow table behind */
	__u32 flooded_at; /* the window in which a SYN was last left untracked */
	__u32 short_of_headroom; /* the ifindex of a frame that had no room for a header, or 0 */
	__u32 carried_at; /* for the next daemon: the tick of a sweep that found flows of its own */
	__u32 sampling; /* 0, or a number that changes with each look at the samples */
	__u64 server_ids_digest; /* for the daemon: of what `hb_server_ids` holds */
	__u32 unused[8];
	struct hb_own_macs own_macs;
	struct hb_service_cache service_cache;
	struct hb_backend backends[HB_BACKEND_IDS];
	struct hb_path paths[HB_PATHS];
	struct hb_backend_info backend_info[HB_BACKEND_IDS];
	struct hb_exceptions exceptions;
	__u8 handshake_completed[HB_BACKEND_IDS]; /* since the last sweep */
	struct hb_nat nat;
	struct hb_device_note devices[HB_DEVICE_NOTES];
	struct hb_origin origins[HB_ORIGINS];
	struct hb_policy policies[HB_SERVICE_IDS];
	struct hb_terms terms[HB_BACKEND_IDS];
	__u64 filter_digests[HB_FILTERS]; /* for the daemon; 0 only where `hb_filters` has none */
	struct hb_policy_marks policy_marks;
	struct hb_samples samples;
	__u16 ids_taught[1 << 16]; /* by flows' hashes: a tick, and how many QUIC ids in it */
};
