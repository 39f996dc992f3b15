// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/status.h"

#include "util/shared.h"

const char *const peer_state_names[] = {
	[PEER_CONNECTING] = "connecting", [PEER_UNREACHABLE] = "unreachable",
	[PEER_REFUSED] = "refused",	  [PEER_FETCHING] = "fetching",
	[PEER_SYNCED] = "synced",
};

static void status_destroy(void *object)
{
	const struct sync_status *status = object;

	array_for_each(peer, &status->peers)
		json_decref(peer->differing);
	free(status->peers.items);
	shared_release(status->carried);
	shared_release(status->heard_blocks);
}

struct sync_status *sync_status_new(void)
{
	return shared_new(sizeof(struct sync_status), status_destroy);
}

bool sync_status_is_counted(const struct sync_status *status, int64_t began_ms)
{
	if (!status)
		return true;
	array_for_each(peer, &status->peers)
		if (peer->state == PEER_FETCHING)
			return false;
	return !status->fetching && began_ms > status->fetched_ms;
}

bool sync_status_has_all(const struct sync_status *status)
{
	array_for_each(peer, &status->peers)
		if (peer->state != PEER_SYNCED)
			return false;
	return true;
}

void sync_status_complete_counts(const struct sync_status *status, struct flow_counts *counts)
{
	for (uint32_t id = 1; status && status->carried && id < HB_BACKEND_IDS; id++) {
		counts->ending_at_peers[id] |= status->carried->ending[id];
		if (status->carried->open[id] <= counts->foreign[id])
			continue;
		counts->open[id] += status->carried->open[id] - counts->foreign[id];
		counts->foreign[id] = status->carried->open[id];
	}
}

bool peer_has_source(const struct peer_status *peer, const struct hb_addr *source)
{
	return mem_index(source, peer->intro.sources, peer->intro.source_count, sizeof(*source)) <
	       peer->intro.source_count;
}
