// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/nat/session_sweep.h"

#include <string.h>

#include "dataplane/ids/backends.h"
#include "dataplane/nat/sessions.h"
#include "dataplane/nat/sources.h"
#include "policy/load.h"

/* A closed connection's last segments may still be on their way. */
#define CLOSING_TICKS 0
/* A resolver asks for both families without waiting for an answer. */
#define QUERIES_AT_ONCE 2

struct sweep {
	const struct program *program;
	struct flow_counts *counts;
	bool named_sources[HB_NAT_SOURCES];
	uint32_t now;
	uint64_t salt;
};

static bool session_is_answered(const struct hb_session *session)
{
	return session->word & (HB_SESSION_ANSWERED | HB_SESSION_RESET);
}

/* Whether its client has tried again, and the backend has never answered. */
static bool session_is_ignored(const struct hb_session *session)
{
	if (session_is_answered(session))
		return false;
	if (session->word & HB_SESSION_QUERIES)
		return session->client_seq > QUERIES_AT_ONCE;
	return session->word &
	       (session->word & HB_SESSION_UDP ? HB_SESSION_ESTABLISHED : HB_SESSION_SYN_AGAIN);
}

static bool path_has_left_source(const struct hb_path *path, uint8_t source)
{
	return source && hb_forward_is_nat(path->forward) &&
	       !memchr(path->nat.sources, source, path->nat_sources);
}

static bool session_is_live(const struct sweep *sweep, const struct hb_session *session)
{
	const struct hb_globals *globals = sweep->program->globals;
	uint32_t id = hb_session_backend(session->word);

	if (!backend_has_flows(sweep->program, id) || !globals->backend_info[id].nat ||
	    hb_session_expired(session->word, &globals->backends[id], sweep->now))
		return false;
	if (session->word & HB_SESSION_FOREIGN)
		return sweep->program->config.incarnation;
	/* Its source may have been taken away for that, and each try would keep it there. */
	return !session_is_ignored(session) ||
	       !path_has_left_source(backend_live_path(sweep->program, id), session->source);
}

static void session_count_tcp(struct flow_counts *counts, uint64_t word, int32_t ticks)
{
	uint32_t id = hb_session_backend(word);

	if (word & HB_SESSION_ESTABLISHED)
		handshake_counts_add_active(&counts->handshakes[id], ticks);
	if (hb_session_is_closed(word))
		counts->closed[id] += ticks <= CLOSING_TICKS;
	else if (word & HB_SESSION_ESTABLISHED ||
		 handshake_counts_add_opening(&counts->handshakes[id], ticks,
					      word & HB_SESSION_SYN_AGAIN))
		counts->open[id]++;
}

static void session_count_answer(struct flow_counts *counts, const struct hb_session *session,
				 int32_t age)
{
	const bool answered = session_is_answered(session);
	uint32_t id = hb_session_backend(session->word);

	if (age >> HB_NAT_TIME_SHIFT > FRESH_TICKS ||
	    (!answered && age < HB_NAT_SECOND && !session_is_ignored(session)))
		return;
	if (session->source)
		source_answers_add(&counts->sources, source_answers_key(id, session->source),
				   answered);
	if (session->word & HB_SESSION_UDP) {
		counts->udp[id].answered += answered;
		counts->udp[id].unanswered += !answered;
	}
}

/* A peer's session tells nothing about the routers, the handshakes or the answers here. */
static void session_count_foreign(struct sweep *sweep, uint64_t word)
{
	const bool open = !hb_session_is_closed(word) && !hb_session_is_abandoned(word, sweep->now);

	sweep->counts->open[hb_session_backend(word)] += open;
	sweep->counts->foreign[hb_session_backend(word)] += open;
}

static void session_count(struct sweep *sweep, const struct hb_session *session)
{
	uint32_t id = hb_session_backend(session->word);
	int32_t age = hb_session_age(session->word, sweep->now);

	sweep->named_sources[session->source] = true;
	sweep->counts->sessions++;
	sweep->counts->connections[id] += hb_session_is_connection(session->word);
	if (!hb_session_may_give_way(session->word, sweep->now, true)) {
		sweep->counts->held_sessions++;
		sweep->counts->held_ports[id][session->word & HB_SESSION_UDP] +=
			session->source && !(session->word & HB_SESSION_FOREIGN);
	}
	if (session->word & HB_SESSION_FOREIGN) {
		session_count_foreign(sweep, session->word);
		return;
	}
	/* The addresses of a SYN flood say nothing about the router that it came by. */
	if (session->word & (HB_SESSION_UDP | HB_SESSION_ESTABLISHED))
		client_sample_offer(&sweep->counts->clients, session, sweep->salt);
	sweep->counts->own +=
		hb_session_is_shared(session->word) && !hb_session_is_closed(session->word);
	session_count_answer(sweep->counts, session, age);
	if (session->word & HB_SESSION_UDP)
		sweep->counts->open[id]++;
	else if (!hb_session_is_abandoned(session->word, sweep->now))
		session_count_tcp(sweep->counts, session->word, age >> HB_NAT_TIME_SHIFT);
}

static void table_sweep(struct sweep *sweep, const struct session_table *table)
{
	const struct program *program = sweep->program;
	struct hb_session *end = table->sessions + session_table_slots(&table->size);
	struct hb_session copy;

	for (struct hb_session *slot = table->sessions; slot < end; slot++) {
		if (!slot->word || !session_read(slot, &copy))
			continue;
		if (!session_is_live(sweep, &copy) && session_end(program, table, slot, &copy))
			continue;
		/* One that moves is counted with the new table. */
		if (table == &program->sessions || !session_move(program, slot, &copy))
			session_count(sweep, &copy);
	}
}

int sessions_sweep(const struct program *program, struct flow_counts *counts, struct error *err)
{
	struct sweep sweep = { program, counts, .now = 0 };

	if (!program->sessions.sessions)
		return 0;
	if (program_nat_now(program, &sweep.now, err))
		return -1;
	sweep.salt = client_sample_mix(sweep.now);
	if (program->old_sessions.sessions)
		table_sweep(&sweep, &program->old_sessions);
	table_sweep(&sweep, &program->sessions);
	nat_sources_free_unnamed(program, sweep.named_sources);
	return 0;
}
