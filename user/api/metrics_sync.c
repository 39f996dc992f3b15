// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/metrics_sync.h"

enum figure {
	SYNCED,
	LAG,
	RECEIVED,
	NO_ROOM,
	UNSHARED,
	FIGURES
};

static void differing_write(struct metrics_page *page, const struct peer_status *peer)
{
	const json_t *name;
	size_t i;

	json_array_foreach(peer->differing, i, name)
		sample(page,
		       LABELS("peer", addr_text(&peer->address).text, "service",
			      json_string_value(name)),
		       1);
}

void metrics_write_sync(struct metrics_page *page)
{
	static const char *const families[FIGURES][3] = {
		[SYNCED] = { "sync_peer_synced", "gauge",
			     "Whether the peer's flows have been fetched, and its news is "
			     "coming." },
		[LAG] = { "sync_peer_lag_seconds", "gauge",
			  "All its flows that are older than this are known here." },
		[RECEIVED] = { "sync_peer_received_total", "counter",
			       "Records of flows and sessions that it has sent." },
		[NO_ROOM] = { "sync_peer_no_room_total", "counter",
			      "Those of open flows that have found no room." },
		[UNSHARED] = { "sync_peer_unshared_flows", "gauge",
			       "Its open flows that it cannot share before their next packet." },
	};
	const struct sync_status *status = page->snapshot->sync;

	if (page->snapshot->applied->model->running.sync_peers.count)
		single(page, "sync_running", "gauge", "Whether sync has its key, and runs.",
		       status != NULL);
	if (!status)
		return;
	for (enum figure figure = 0; figure < FIGURES; figure++) {
		family_begin(page, families[figure][0], families[figure][1], families[figure][2]);
		array_for_each(peer, &status->peers) {
			const double figures[FIGURES] = { [SYNCED] = peer->state == PEER_SYNCED,
							  [LAG] = (double)peer_lag_ms(peer) / 1000,
							  [RECEIVED] = (double)peer->received,
							  [NO_ROOM] = (double)peer->no_room,
							  [UNSHARED] = peer->unshared };

			sample(page, LABELS("peer", addr_text(&peer->address).text),
			       figures[figure]);
		}
	}
	family_begin(page, "sync_service_differs", "gauge",
		     "1 for each service whose fingerprint or settings differ at the peer.");
	array_for_each(peer, &status->peers)
		differing_write(page, peer);
}
