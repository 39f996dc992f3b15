// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/export.h"

#include <string.h>
#include <sys/param.h>

#include "dataplane/nat/sessions.h"
#include "dataplane/sync/session_import.h"

/* A client's reset is believed within twice this of what the backend has acknowledged. */
#define SEQ_SHIFT 15

/* Of what peers must hear of soon: which session it is, its state, and its router. */
static uint32_t session_digest(const struct hb_session *session)
{
	uint64_t router = 0;
	uint64_t sum;

	memcpy(&router, session->macs, ETH_ALEN);
	sum = hb_hash_finish((uint64_t)session->ports << 32 | session->inner_ports);
	sum = hb_hash_finish(sum ^
			     (session->word << 32 | (session->client[0] ^ session->client[3])));
	return hb_hash_finish(sum ^ router << 16 ^ (uint16_t)(session->client_seq >> SEQ_SHIFT)) |
	       1;
}

/* For one of this balancer's own. Notes it as sent. */
static bool session_take_news(const struct turn *turn, const struct hb_session *session,
			      struct sent_session *sent)
{
	const struct hb_backend *backend =
		&turn->program->globals->backends[hb_session_backend(session->word)];
	const struct sent_session now = { session_digest(session), session->word >> 32 };

	if (now.digest == sent->digest &&
	    (now.time == sent->time ||
	     (int32_t)(turn->nat_now - sent->time) <
		     export_refresh_ticks(backend->idle[session->word & HB_SESSION_UDP])
			     << HB_NAT_TIME_SHIFT))
		return false;
	*sent = now;
	return true;
}

static uint16_t session_way(const struct hb_session *session, const struct sync_ways *ways)
{
	const struct sync_way *found = NULL;

	for (const struct sync_way *way = ways->items; way < ways->items + ways->count; way++)
		if ((way->ifindex == session->ifindex ||
		     mem_index(&session->ifindex, way->ports, HB_LINK_PORTS, sizeof(*way->ports)) <
			     HB_LINK_PORTS) &&
		    (!found || way->tags == session->tags))
			found = way;
	return (found ?: ways->items)->name;
}

static void session_describe(const struct turn *turn, const struct hb_session *session,
			     struct wire_session *told)
{
	const struct hb_globals *globals = turn->program->globals;

	*told = (struct wire_session){
		session->word & HB_SESSION_FOREIGN
			? tag_origin(globals, session_tag(session))->incarnation
			: turn->program->config.incarnation,
		MAX(hb_session_age(session->word, turn->nat_now), 0),
		hb_session_backend(session->word),
		session->word & WIRE_SESSION_FLAGS,
		session->ports,
		session->inner_ports,
		session->client_seq,
		session->tags,
		session_way(session, turn->ways),
		.traits = session->traits & WIRE_SESSION_TRAITS,
		session->proxy_size,
		session->proxy_passed,
		session->source != 0,
	};
	memcpy(told->router, session->macs, ETH_ALEN);
	memcpy(told->client, session->client, sizeof(told->client));
	memcpy(told->vip, session->vip, sizeof(told->vip));
	memcpy(told->source, hb_session_source(session, &globals->nat), sizeof(told->source));
}

void export_session(const struct turn *turn, const struct session_table *table, uint32_t slot,
		    struct sent_session *sent, struct records *records)
{
	struct hb_session session;
	bool foreign;

	/* Only this host can be sent its own backend's packets with the client's address. */
	if (!hb_session_is_shared(table->sessions[slot].word) ||
	    !session_read(&table->sessions[slot], &session) ||
	    session.traits & HB_SESSION_TO_HOST ||
	    !turn->catalog->backends[hb_session_backend(session.word)].service)
		return;
	foreign = session.word & HB_SESSION_FOREIGN;
	if (foreign && tag_is_disowned(turn->program->globals, session_tag(&session))) {
		session_end(turn->program, table, &table->sessions[slot], &session);
		return;
	}
	/* So that it is news as soon as a packet makes it this balancer's again. */
	if (foreign && sent && sent->digest)
		*sent = (struct sent_session){ 0 };
	if (!sent || (!foreign && session_take_news(turn, &session, sent)))
		session_describe(turn, &session, array_push(&records->sessions));
}
