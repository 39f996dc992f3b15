// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "api/metrics_sync.h"

enum figure {
	SYNCED,
	LAG,
	RECEIVED,
	NO_ROOM,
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
	};
	const struct sync_status *status = page->snapshot->sync;

	if (!status)
		return;
	for (enum figure figure = 0; figure < FIGURES; figure++) {
		family_begin(page, families[figure][0], families[figure][1], families[figure][2]);
		array_for_each(peer, &status->peers) {
			const double figures[FIGURES] = { [SYNCED] = peer->state == PEER_SYNCED,
							  [LAG] = (double)peer->lag_ms / 1000,
							  [RECEIVED] = (double)peer->received,
							  [NO_ROOM] = (double)peer->no_room };

			sample(page, LABELS("peer", addr_text(&peer->address).text),
			       figures[figure]);
		}
	}
	family_begin(page, "sync_service_differs", "gauge",
		     "1 for each service whose fingerprint differs at the peer.");
	array_for_each(peer, &status->peers)
		differing_write(page, peer);
}
