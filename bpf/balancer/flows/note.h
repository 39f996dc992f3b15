/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Under sync: notes the entries that peers should hear of. */
#pragma once

#include "balancer/flows/changes.h"
#include "balancer/flows/table.h"

/* A new time alone is not urgent. The daemon finds that by itself. */
static __always_inline bool flow_has_news(__u64 before, __u64 entry)
{
	if (!hb_flow_phase(entry))
		return hb_flow_phase(before) == HB_PHASE_OPEN;
	return hb_flow_phase(before) != hb_flow_phase(entry) || hb_flow_backend(before ^ entry);
}

/* For the entry at that position in the flow's set. */
static __always_inline void flow_note(__u64 hash, __u64 position)
{
	struct hb_note_set *set = array_at(&hb_notes, flow_bucket(hash) / 2);

	opaque(position);
	if (set)
		*(volatile __u64 *)&set->notes[position % HB_SET_ENTRIES] = hb_note_new(hash);
	change_mark_set(flow_bucket(hash) / 2);
}
