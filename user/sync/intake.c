// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sync/intake.h"

#include <string.h>
#include <sys/param.h>

#include "dataplane/exceptions.h"
#include "dataplane/ids/backends.h"
#include "dataplane/nat/sessions.h"
#include "dataplane/nat/sources.h"
#include "dataplane/sync/flow_import.h"
#include "dataplane/sync/session_import.h"
#include "sync/policies.h"
#include "util/clock.h"

/* So many records' cache misses overlap. */
#define AHEAD 8
/* Beyond any `idle`, and within what the clocks can tell from the future. */
#define AGE_TICKS_MAX (HB_TICK_MASK - 2 * HB_TICK_SLACK)
/* Two clocks drift apart by less than one part in so many. */
#define DRIFT 1000
#define DELAY_MAX_MS 60000

/* The work on one message. */
struct taking {
	struct intake *intake;
	const struct turn *turn;
	uint32_t judged; /* the incarnation that the next is for */
	struct provenance from;
	uint64_t rows_to_mark;
};

/* Whether the peer takes this balancer for the last to have carried a flow. This one knows best. */
static bool taking_is_ours(const struct taking *taking, uint32_t origin)
{
	return origin == taking->turn->program->config.incarnation;
}

static bool taking_judge(struct taking *taking, uint32_t origin)
{
	if (!origin)
		return false;
	if (origin != taking->judged)
		taking->from = origin_judge(taking->intake->origins, taking->turn, origin,
					    taking->intake->origin);
	taking->judged = origin;
	return true;
}

static void taking_count(const struct taking *taking, enum import_result result)
{
	struct peer_status *status = taking->intake->status;

	if (result & IMPORT_NO_ROOM) {
		status->no_room++;
		status->no_room_ms = clock_ms();
	}
}

/* This balancer's id for the peer's backend, if that takes such flows here; or else 0. */
static uint32_t taking_resolve(const struct taking *taking, uint32_t theirs, enum flow_kind kind,
			       bool open)
{
	const uint32_t id = peer_names_resolve(&taking->intake->names, taking->turn->catalog,
					       theirs, kind, open);

	return backend_service(taking->turn->program, id) ? id : 0;
}

/* Whether the peer's table for that backend's service is the same as the one here. */
static bool tables_agree(const struct taking *taking, uint32_t theirs, uint32_t service)
{
	const struct peer_names *names = &taking->intake->names;
	const struct turn *turn = taking->turn;

	return catalog_has_table(turn->catalog, turn->program, service) &&
	       turn->catalog->services[service].fingerprint ==
		       names->services[names->backends[theirs].told.service].fingerprint;
}

static void take_flow(struct taking *taking, const struct wire_flow *flow)
{
	const struct turn *turn = taking->turn;
	const uint32_t theirs = flow->backend & ~WIRE_FLOW_FLAG;
	const uint32_t age = flow->age & ~WIRE_FLOW_FLAG;
	__u64 entry = hb_flow_pack(hb_hash_fingerprint(flow->hash), 0, turn->now - age,
				   flow->hash & WIRE_FLOW_STATE) |
		      (flow->age & WIRE_FLOW_FLAG ? HB_FLOW_DATA : 0);
	enum import_result result;
	uint32_t service;
	uint32_t id;

	if (taking_is_ours(taking, flow->origin)) {
		flow_reclaim(turn->program, flow->hash, origin_tag(taking->intake->origin, 0));
		return;
	}
	if (age > AGE_TICKS_MAX || !taking_judge(taking, flow->origin))
		return;
	if (!hb_flow_phase(entry)) {
		flow_withdraw(turn->program, flow->hash, taking->from);
		return;
	}
	id = taking_resolve(taking, theirs, hb_flow_is_udp(entry) ? KIND_UDP : KIND_TCP,
			    hb_flow_phase(entry) == HB_PHASE_OPEN);
	if (!id)
		return;
	service = turn->catalog->backends[id].service;
	if (flow->backend & WIRE_FLOW_FLAG || !tables_agree(taking, theirs, service))
		entry |= HB_FLOW_EXCEPTION;
	result = flow_import(turn->program, flow->hash, hb_flow_with_backend(entry, id),
			     taking->from, turn->now);
	if (result & IMPORT_EXCEPTION)
		taking->rows_to_mark |= UINT64_C(1) << service % HB_MARK_ROWS;
	taking_count(taking, result);
}

static bool take_flows(struct taking *taking, const void *records, size_t count)
{
	const struct program *program = taking->turn->program;
	const struct wire_flow *flows = records;

	if (taking->intake->other_secret)
		return true;
	for (size_t i = 0; i < count; i++) {
		if (i + AHEAD < count)
			flow_prefetch(program, flows[i + AHEAD].hash);
		take_flow(taking, &flows[i]);
	}
	if (taking->rows_to_mark)
		exceptions_mark_rows(&program->globals->exceptions, taking->rows_to_mark);
	taking->intake->status->received += count;
	return true;
}

static const struct sync_way *ways_find(const struct sync_ways *ways, uint16_t name)
{
	const struct sync_way *best = ways->items;
	int best_fit = 0;

	for (const struct sync_way *way = ways->items; way < ways->items + ways->count; way++) {
		const int fit = 2 * ((way->name ^ name) <= WIRE_WAY_PLACE) +
				!((way->name ^ name) & WIRE_WAY_PLACE);

		if (fit > best_fit) {
			best = way;
			best_fit = fit;
		}
	}
	return best;
}

/*
 * By the interface in the same subnet, or else in the same place. The next request corrects it. But
 * behind ECMP none may ever come here, and the peer's router may be on another link.
 */
static void session_find_way(struct hb_session *session, const struct wire_session *told,
			     const struct turn *turn)
{
	static const uint8_t none[ETH_ALEN];
	const struct sync_way *way = ways_find(turn->ways, told->way);
	const uint8_t *gateway;

	gateway = way->gateways[told->traits & HB_SESSION_CLIENT_IPV6];
	if (!source_is_only_ours(turn->program, session->source) ||
	    !memcmp(gateway, none, ETH_ALEN))
		gateway = NULL;
	memcpy(session->macs, gateway ?: told->router, ETH_ALEN);
	memcpy(session->macs + ETH_ALEN, way->mac, ETH_ALEN);
	session->ifindex = way->ifindex;
	session->tags = way->by_detour ? 0 : way->tags ?: gateway ? 0 : told->tags;
	session->traits |= way->by_detour ? HB_SESSION_BY_DETOUR : 0;
}

/* Puts it in this balancer's terms. False if it is of no use here. */
static bool session_translate(const struct taking *taking, const struct wire_session *told,
			      struct hb_session *session)
{
	const struct turn *turn = taking->turn;
	const uint32_t id = taking_resolve(taking, told->backend, KIND_SESSION,
					   !hb_session_is_closed(told->flags));
	const struct hb_addr *backend = &turn->program->globals->backend_info[id].key.address;
	const struct hb_path *path = backend_live_path(turn->program, id);
	const bool ipv6 = backend->family == HB_IPV6;

	if (!id || path->flags & HB_PATH_TO_HOST || !hb_session_is_shared(told->flags) ||
	    told->age > AGE_TICKS_MAX << HB_NAT_TIME_SHIFT ||
	    (!told->has_source && ipv6 != !!(told->traits & HB_SESSION_CLIENT_IPV6)))
		return false;
	*session = (struct hb_session){
		hb_session_pack(turn->nat_now - told->age - taking->intake->delay, id,
				told->flags & WIRE_SESSION_FLAGS),
		told->inner_ports,
		.traits = (told->traits & WIRE_SESSION_TRAITS) |
			  (ipv6 ? HB_SESSION_BACKEND_IPV6 : 0) |
			  (path->flags & HB_PATH_DETOUR ? HB_SESSION_TO_DETOUR : 0),
		told->proxy_size,
		told->proxy_passed,
		told->ports,
		told->client_seq,
	};
	memcpy(session->client, told->client, sizeof(session->client));
	memcpy(session->vip, told->vip, sizeof(session->vip));
	if (told->has_source) {
		const struct hb_addr source = addr_from_bytes(addr_af(backend), told->source);

		session->source = nat_source_borrow(turn->program, &source);
		taking_count(taking, session->source ? IMPORT_DONE : IMPORT_NO_ROOM);
	}
	session_find_way(session, told, turn);
	return session->source || !told->has_source;
}

static void take_session(struct taking *taking, const struct hb_session *session, uint32_t origin)
{
	const struct turn *turn = taking->turn;

	if (taking_is_ours(taking, origin))
		session_reclaim(turn->program, session, origin_tag(taking->intake->origin, 0));
	else if (taking_judge(taking, origin))
		taking_count(taking,
			     session_import(turn->program, *session, taking->from, turn->nat_now));
}

static bool take_sessions(struct taking *taking, const void *records, size_t count)
{
	const struct turn *turn = taking->turn;
	const struct wire_session *told = records;

	for (size_t first = 0; first < count; first += AHEAD) {
		struct hb_session sessions[AHEAD];
		bool useful[AHEAD] = { false };

		for (size_t i = 0; i < AHEAD && first + i < count; i++) {
			useful[i] = session_translate(taking, &told[first + i], &sessions[i]) &&
				    turn->program->sessions.sessions;
			if (useful[i])
				session_prefetch(turn->program, &sessions[i]);
		}
		for (size_t i = 0; i < AHEAD; i++)
			if (useful[i])
				take_session(taking, &sessions[i], told[first + i].origin);
	}
	taking->intake->status->received += count;
	return true;
}

static bool take_affinities(struct taking *taking, const void *records, size_t count)
{
	for (const struct wire_affinity *told = records; count--; told++) {
		uint32_t id;

		if (!wire_affinity_is_valid(told))
			return false;
		id = taking_resolve(taking, told->backend,
				    told->key.family ? KIND_CLIENT : KIND_QUIC_ID, false);
		if (id && !import_affinity(taking->turn, told, id))
			taking_count(taking, IMPORT_NO_ROOM);
	}
	return true;
}

static bool take_debts(struct taking *taking, const void *records, size_t count)
{
	for (const struct wire_debt *told = records; !taking->intake->other_secret && count--;
	     told++)
		import_debt(taking->turn, told);
	return true;
}

static bool take_blocks(struct taking *taking, const void *records, size_t count)
{
	for (const struct wire_block *told = records; count--; told++)
		if (!import_block(taking->turn, told))
			return false;
	return true;
}

static bool take_services(struct taking *taking, const void *records, size_t count)
{
	const struct wire_service *services = records;

	for (size_t i = 0; i < count; i++)
		if (!peer_names_add_service(&taking->intake->names, &services[i]))
			return false;
	return true;
}

static bool take_backends(struct taking *taking, const void *records, size_t count)
{
	const struct wire_backend *backends = records;

	for (size_t i = 0; i < count; i++)
		if (!peer_names_add_backend(&taking->intake->names, &backends[i]))
			return false;
	return true;
}

static bool take_counts(struct taking *taking, const void *records, size_t count)
{
	const struct wire_count *counts = records;

	for (size_t i = 0; i < count; i++)
		if (!peer_names_add_count(&taking->intake->names, &counts[i]))
			return false;
	return true;
}

static bool take_pong(struct taking *taking, const void *records, size_t count)
{
	const int64_t sent_ms = count == 1 ? ((const struct wire_ping *)records)->sent_ms : -1;

	if (sent_ms > taking->intake->pong_ms)
		taking->intake->pong_ms = sent_ms;
	return sent_ms >= 0;
}

/* A record that has waited in a socket must not pass for later than what happened meanwhile. */
static bool take_time(struct taking *taking, const void *records, size_t count)
{
	struct intake *intake = taking->intake;
	const int64_t now = clock_ms();
	uint32_t ahead;
	int64_t late_ms;

	if (count != 1)
		return false;
	ahead = now - ((const struct wire_time *)records)->ms;
	late_ms = (int32_t)(ahead - intake->quickest) - (now - intake->quickest_ms) / DRIFT;
	if (!intake->quickest_ms || late_ms <= 0) {
		intake->quickest = ahead;
		intake->quickest_ms = now;
		late_ms = 0;
	}
	intake->delay = MIN(late_ms, DELAY_MAX_MS) * HB_NAT_SECOND / 1000;
	return true;
}

static bool take_intro(struct taking *taking, const void *records, size_t count)
{
	const struct wire_intro *intro = records;
	struct intake *intake = taking->intake;

	if (count != 1 || intake->introduced || intro->source_count > SYNC_SOURCES_MAX)
		return false;
	intake->introduced = intake->status->introduced = true;
	intake->origin = origin_begin_dump(intake->origins, taking->turn, intro->incarnation);
	intake->status->intro = *intro;
	intake->other_secret =
		!intro->flow_secret || intro->flow_secret != turn_flow_secret(taking->turn);
	intake->status->state = PEER_FETCHING;
	return true;
}

static bool take_dumped(struct taking *taking, UNUSED const void *records, size_t count)
{
	if (count)
		return false;
	origin_end_dump(taking->intake->origins, taking->turn, taking->intake->origin);
	taking->intake->status->state = PEER_SYNCED;
	return true;
}

static const struct taker {
	bool (*take)(struct taking *taking, const void *records, size_t count);
	size_t record_size;
	bool may_come_first;
} takers[] = {
	[MESSAGE_PONG] = { take_pong, sizeof(struct wire_ping), true },
	[MESSAGE_TIME] = { take_time, sizeof(struct wire_time), true },
	[MESSAGE_INTRO] = { take_intro, sizeof(struct wire_intro), true },
	[MESSAGE_SERVICES] = { take_services, sizeof(struct wire_service), false },
	[MESSAGE_BACKENDS] = { take_backends, sizeof(struct wire_backend), false },
	[MESSAGE_FLOWS] = { take_flows, sizeof(struct wire_flow), false },
	[MESSAGE_SESSIONS] = { take_sessions, sizeof(struct wire_session), false },
	[MESSAGE_COUNTS] = { take_counts, sizeof(struct wire_count), false },
	[MESSAGE_AFFINITIES] = { take_affinities, sizeof(struct wire_affinity), false },
	[MESSAGE_DEBTS] = { take_debts, sizeof(struct wire_debt), false },
	[MESSAGE_BLOCKS] = { take_blocks, sizeof(struct wire_block), false },
	[MESSAGE_DUMPED] = { take_dumped, 1, false },
};

static bool message_is_own_intro(const struct message *message, const struct turn *turn)
{
	const struct wire_intro *intro = message->records;

	return message->type == MESSAGE_INTRO && message->size == sizeof(*intro) &&
	       intro->incarnation && intro->incarnation == turn->program->config.incarnation;
}

int intake_take(struct intake *intake, const struct turn *turn, const struct message *message,
		struct error *err)
{
	struct taking taking = { intake, turn, .judged = 0 };
	const struct taker *taker =
		message->type < ARRAY_SIZE(takers) ? &takers[message->type] : NULL;

	if (!taker || !taker->take)
		return 0;
	if (message_is_own_intro(message, turn))
		return error_set(err, "that address leads back to this balancer; list each "
				      "balancer by an address that it has itself");
	if (message->size % taker->record_size || !(intake->introduced || taker->may_come_first) ||
	    !taker->take(&taking, message->records, message->size / taker->record_size))
		return error_set(err, "it has sent an invalid message of type %u", message->type);
	return 0;
}

void intake_end(const struct intake *intake)
{
	if (intake->introduced)
		origin_lose(intake->origins, intake->origin);
}
