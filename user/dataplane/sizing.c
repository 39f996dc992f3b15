// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/sizing.h"

#include <sys/param.h>

#include "dataplane/flow_table.h"
#include "dataplane/nat/sessions.h"
#include "dataplane/service_map_build.h"
#include "dataplane/sync/flow_notes.h"

/* As if no earlier table were in the way. It leaves out the service map. `now` may be null. */
static struct program_sizes sizes_wanted(const struct program *now, const struct plan *plan)
{
	const struct program_sizes present = now ? program_sizes(now) : (struct program_sizes){ 0 };
	struct program_sizes sizes = {
		.buckets = 2 * howmany((uint64_t)plan->flows * HB_ENTRIES_PER_FLOW, HB_SET_ENTRIES),
		.sync = plan->sync == SYNC_AS_IT_IS ? present.sync : plan->sync == SYNC_ON,
		.flow_secret = plan->sync == SYNC_ON ? plan->flow_secret : present.flow_secret,
		.policies = policy_sizes_wanted(plan),
	};

	sizes.sessions = session_room_for(plan->nat.sessions, sizes.sync);
	/* Its sessions would not all find a slot in a tighter one. */
	if (sizes.sessions.capacity == present.sessions.capacity)
		sizes.sessions.roomy |= present.sessions.roomy;
	return sizes;
}

bool sizing_defers_resize(const struct program *now, const struct plan *plan)
{
	return now && now->config.old_buckets &&
	       now->config.buckets != sizes_wanted(now, plan).buckets;
}

bool sizing_defers_session_resize(const struct program *now, const struct plan *plan)
{
	return now &&
	       !session_room_equal(program_sizes(now).sessions, sizes_wanted(now, plan).sessions);
}

uint64_t sizing_session_bytes(const struct program *now, const struct plan *plan)
{
	return now && !sizing_defers_session_resize(now, plan)
		       ? 0
		       : session_table_bytes(sizes_wanted(now, plan).sessions);
}

uint64_t sizing_flow_bytes(const struct program *now, const struct plan *plan)
{
	const struct program_sizes sizes = sizes_wanted(now, plan);
	const uint64_t notes = sizes.buckets / 2 * sizeof(struct hb_note_set);

	if (now && now->config.buckets == sizes.buckets)
		return program_needs_rekeying(now, &sizes) ? notes : 0;
	return sizes.buckets / 2 * (sizeof(struct hb_flow_set) + sizeof(struct hb_seq_set)) +
	       sizes.sync * notes;
}

uint64_t sizing_policy_bytes(const struct program *now, const struct plan *plan,
			     enum hb_policy_table table)
{
	const uint32_t size = policy_sizes_wanted(plan).of[table];

	return now && now->config.policy_sizes[table] == size ? 0 : policy_table_bytes(table, size);
}

/*
 * Sessions that found no slot after one resize must not hold up the next, which may be a remedy.
 * Gives whether the spare now has the new size, or -1.
 */
static int spare_adopt_sessions(struct program **spare, const struct program *now,
				struct program_sizes sizes, uint32_t old_sessions,
				struct error *err)
{
	/* More would not all find a slot within reach. */
	if (session_room_equal(sizes.sessions, program_sizes(now).sessions) ||
	    old_sessions > sizes.sessions.capacity / 2)
		return false;
	sizes.keep_old_sessions = false;
	sizes.adopt_old_sessions = true;
	*spare = program_load(now, &sizes, err);
	if (!*spare)
		return -1;
	if (sessions_adopt(*spare, &now->old_sessions))
		return true;
	program_close(*spare);
	*spare = NULL;
	return false;
}

int sizing_fit_program(struct program **spare, const struct program *now, const struct plan *plan,
		       struct error *err)
{
	const uint32_t old_sessions =
		now && plan->nat.sessions ? session_table_count(&now->old_sessions) : 0;
	struct program_sizes sizes = sizes_wanted(now, plan);

	sizes.service_map_slots =
		MAX(service_map_slots_needed(plan), now ? program_sizes(now).service_map_slots : 0);
	sizes.keep_old_sessions = old_sessions;
	sizes.keep_former_secrets = now && flows_await_rekeying(now);
	sizes.keep_old_flows = now && !flow_table_is_empty(&now->old_flows);
	/* There is room for one old table, so a second resize waits until the first has ended. */
	if (sizes.keep_old_flows)
		sizes.buckets = now->config.buckets;
	if (sizes.keep_old_sessions) {
		int adopted = spare_adopt_sessions(spare, now, sizes, old_sessions, err);

		if (adopted)
			return MIN(adopted, 0);
		sizes.sessions = program_sizes(now).sessions;
	}
	if (now && program_has_sizes(now, &sizes))
		return 0;
	*spare = program_load(now, &sizes, err);
	return *spare ? 0 : -1;
}
