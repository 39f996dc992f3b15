/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * `hb_loads`: each backend's connections, for least-connections. The program counts those that it
 * sees open and close. The sweep makes up for the rest: those that expire, and those of peers.
 *
 * A handshake is no connection yet, but a burst of them must not all go to one backend. So those of
 * the last two spells count too, as far as the service's earlier handshakes have completed.
 */
#pragma once

#include "nat.h"
#include "policy/policy.h"

/* The services' handshakes follow the backends, two elements each. */
#define HB_LOADS (HB_BACKEND_IDS + 2 * HB_SERVICE_IDS)
#define HB_SPELL_SHIFT (HB_FINE_SECOND_SHIFT - 2)
/* With more candidates, the best of a few samples wins. */
#define HB_EXACT_CANDIDATES 64
#define HB_LOAD_SAMPLES 8

/* Each counter has its spell in the upper half. */
struct hb_spell {
	__u64 begun;
	__u64 completed;
};

struct hb_load {
	struct hb_spell spells[2];
	__u32 opened;
	__u32 closed;
	__u32 correction; /* the daemon's */
	__u32 unused[5];
};

HB_INLINE __s32 hb_load_connections(const volatile struct hb_load *load)
{
	return (__s32)(load->opened - load->closed + load->correction);
}

HB_INLINE bool hb_session_is_connection(__u64 word)
{
	return hb_session_is_shared(word) && !(word & (HB_SESSION_FINS | HB_SESSION_RESET));
}
