// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/peer.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "util/clock.h"
#include "util/events.h"

#define PING_MS 100
#define REDIAL_MS 250
#define REDIAL_REFUSED_MS 1000

static void peer_note(const struct peer *peer)
{
	const struct peer_status *status = &peer->status;
	const struct short_text address = addr_text(&status->address);

	event_note("sync",
		   json_pack("{ss ss}", "peer", address.text, "state",
			     peer_state_names[status->state]),
		   "peer %s: %s%s%s", address.text, peer_state_names[status->state],
		   *status->reason.text ? ": " : "", status->reason.text);
}

void peer_hang_up(struct peer *peer)
{
	struct peer_status *status = &peer->status;

	link_close(&peer->link);
	if (peer->intake)
		intake_end(peer->intake);
	free(peer->intake);
	json_decref(status->differing);
	peer->intake = NULL;
	peer->dial_ms = peer->reviewed = 0;
	status->differing = NULL;
	status->differing_ms = status->unknown_ms = 0;
	status->unknown = (struct unknown_backend){ .service = "" };
	status->unshared = 0;
	if (peer_is_connected(status)) {
		status->state = PEER_CONNECTING;
		status->since_ms = clock_ms();
	}
}

/* A peer that closes a connection which has worked is dialled again before it counts as gone. */
static void peer_ended(void *context, bool refused, const char *reason)
{
	const enum peer_state state = refused ? PEER_REFUSED : PEER_UNREACHABLE;
	struct peer *peer = context;
	struct peer_status *status = &peer->status;
	const bool worked = peer_is_connected(status);

	peer_hang_up(peer);
	peer->dial_ms = clock_ms() + (refused ? REDIAL_REFUSED_MS : REDIAL_MS);
	if (worked && !refused)
		return;
	if (refused)
		error_format(&status->reason, "%s", reason);
	else
		error_format(&status->reason,
			     "%s; run halbachd there with this balancer among its peers, and let "
			     "TCP port %u through",
			     reason ?: "it has closed the connection", peer->parts->group->port);
	if (status->state == state)
		return;
	status->state = state;
	status->since_ms = clock_ms();
	peer_note(peer);
}

static void peer_ping(struct peer *peer)
{
	const struct wire_ping ping = { clock_ms() };

	link_send(&peer->link, (struct message){ MESSAGE_PING, &ping, sizeof(ping) });
	peer->ping_ms = ping.sent_ms;
}

static int peer_take(void *context, const struct message *message, struct error *err)
{
	struct peer *peer = context;
	const struct turns *turns = peer->parts->turns;
	const enum peer_state before = peer->status.state;
	struct turn turn;
	int result;

	if (!message)
		return 0;
	/* Not before the peer's proof has come, which its refusal of a ping could otherwise cut
	 * off. */
	if (!peer->intake) {
		peer->intake = mem_alloc(1, sizeof(*peer->intake));
		peer->intake->origins = peer->parts->origins;
		peer->intake->status = &peer->status;
		peer_ping(peer);
	}
	/* The connection is about to be ended. */
	if (!turns->begin(turns->context, &turn))
		return 0;
	result = intake_take(peer->intake, &turn, message, err);
	turns->end(turns->context);
	peer->heard_ms = result ? peer->heard_ms : clock_ms();
	peer->status.unshared = peer->intake->names.backends[0].count.flows;
	if (peer->status.state == PEER_SYNCED && peer->intake->pong_ms)
		peer->status.known_ms = MIN(peer->intake->pong_ms, peer->ping_ms);
	if (peer->status.state == before)
		return result;
	peer->status.since_ms = clock_ms();
	peer->status.reason = (struct error){ "" };
	if (peer->status.state == PEER_SYNCED) {
		peer->fetched_ms = clock_ms();
		peer_note(peer);
	}
	return result;
}

static void peer_dial(struct peer *peer)
{
	static const struct link_hooks hooks = { peer_take, peer_ended, NULL };
	const int fd = link_dial(peer->parts->group, &peer->status.address);

	if (fd < 0) {
		peer_ended(peer, false, strerror(errno));
		return;
	}
	peer->link = (struct sync_link){ .hooks = &hooks, peer };
	link_open(&peer->link, peer->parts->base, fd, &peer->parts->group->key, true);
}

static void peer_review(struct peer *peer)
{
	struct peer_status *status = &peer->status;
	struct peer_names *names = &peer->intake->names;
	struct names_review review;

	if (status->state != PEER_SYNCED ||
	    peer->reviewed == names->changes + peer->parts->catalog->changes)
		return;
	peer->reviewed = names->changes + peer->parts->catalog->changes;
	review = peer_names_review(names, peer->parts->catalog);
	json_decref(status->differing);
	status->differing = review.differing;
	status->differing_ms = review.differing ? status->differing_ms ?: clock_ms() : 0;
	status->unknown = review.unknown;
	status->unknown_ms = *review.unknown.service ? status->unknown_ms ?: clock_ms() : 0;
	if (review.refetch)
		peer_hang_up(peer);
}

void peer_tend(struct peer *peer)
{
	const int64_t now = clock_ms();

	if (peer->link.stream && now - peer->link.heard_ms > LINK_SILENCE_MS) {
		peer_hang_up(peer);
		peer_ended(peer, false, "it does not answer");
	}
	if (peer->intake && now - peer->ping_ms >= PING_MS) {
		peer_ping(peer);
		peer_review(peer);
	}
	if (!peer->link.stream && now >= peer->dial_ms)
		peer_dial(peer);
}
