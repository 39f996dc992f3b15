// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/inspect.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "dataplane/ids/backends.h"
#include "dataplane/bpf_util.h"
#include "dataplane/ids/heirs.h"
#include "dataplane/nat/sessions.h"
#include "util/backend_key.h"

/* So many slots are read at a time, since the slow path waits for the lock. */
#define SLOTS_PER_TURN 8192

static int inspect_sum(struct dataplane *dataplane, enum program_map map, uint32_t key, void *sums,
		       size_t size, struct error *err)
{
	int result = 0;

	pthread_mutex_lock(&dataplane->lock);
	if (map_sum_percpu(dataplane->program->maps[map], key, size, sums, size / sizeof(uint64_t)))
		result = error_set(err, "cannot read the counters: %m");
	pthread_mutex_unlock(&dataplane->lock);
	return result;
}

int inspect_counters(struct dataplane *dataplane, struct hb_counters *counters, struct error *err)
{
	if (inspect_sum(dataplane, MAP_COUNTERS, 0, counters, sizeof(*counters), err))
		return -1;
	counters->drops[HB_DROP_SLOW_PATH_FULL] += dataplane->slow_path_losses;
	return 0;
}

int inspect_traffic(struct dataplane *dataplane, uint32_t backend, struct hb_traffic *traffic,
		    struct error *err)
{
	return inspect_sum(dataplane, MAP_TRAFFIC, backend, traffic, sizeof(*traffic), err);
}

int inspect_replies(struct dataplane *dataplane, uint32_t backend, struct hb_traffic *traffic,
		    struct error *err)
{
	int result = inspect_sum(dataplane, MAP_REPLIES, backend, traffic, sizeof(*traffic), err);

	if (inspect_capacity(dataplane).sessions)
		return result;
	*traffic = (struct hb_traffic){ 0 };
	return 0;
}

static int table_require(const struct program *program, uint32_t service, struct table_view *view,
			 struct error *err)
{
	if (table_open(program, service, view, err))
		return -1;
	if (view->head)
		return 0;
	error_format(err, "the service has just been removed");
	return INSPECT_GONE;
}

int inspect_table(struct dataplane *dataplane, uint32_t service, struct table_copy *copy,
		  struct error *err)
{
	struct table_view view;
	int result;

	pthread_mutex_lock(&dataplane->lock);
	result = table_require(dataplane->program, service, &view, err);
	if (!result) {
		*copy = (struct table_copy){ view.head->fingerprint, view.head->size,
					     mem_alloc(view.head->size, sizeof(*copy->slots)) };
		for (uint32_t slot = 0; slot < copy->size; slot++)
			copy->slots[slot] =
				dataplane->program->globals->backend_info[view.slots[slot]].key;
		table_close(&view);
	}
	pthread_mutex_unlock(&dataplane->lock);
	return result;
}

static void flow_list_hops(const struct program *program, const uint16_t *hop_list,
			   struct flow_choice *choice)
{
	for (size_t i = 0; i < HB_HOP_LIST_SIZE && choice->hop_count < HB_HOPS_MAX; i++) {
		const struct hb_backend_key *stop =
			&program->globals->backend_info[hop_list[i]].key;

		if (!choice->backend.address.family)
			choice->backend = *stop;
		else if (stop->address.family && !backend_key_equal(stop, &choice->backend))
			choice->hops[choice->hop_count++] = *stop;
	}
}

static const char *session_state(uint64_t word)
{
	if (word & HB_SESSION_UDP)
		return word & HB_SESSION_ANSWERED ? "open" : "unanswered";
	if (hb_session_is_closed(word))
		return "closed";
	if (!(word & HB_SESSION_ESTABLISHED))
		return "opening";
	return word & HB_SESSION_FINS ? "half-closed" : "established";
}

static struct session_view session_describe(const struct program *program,
					    const struct hb_session *session, uint32_t now)
{
	const int outer = session->traits & HB_SESSION_CLIENT_IPV6 ? AF_INET6 : AF_INET;
	const uint32_t id = hb_session_backend(session->word);
	const struct hb_backend_key *key = &program->globals->backend_info[id].key;

	return (struct session_view){
		.backend_id = id,
		.service = backend_service(program, id),
		.backend = *key,
		.protocol = hb_session_protocol(session->word),
		.client = addr_from_bytes(outer, session->client),
		.vip = addr_from_bytes(outer, session->vip),
		.source = addr_from_bytes(addr_af(&key->address),
					  hb_session_source(session, &program->globals->nat)),
		.client_port = ntohs(session->ports),
		.vip_port = ntohs(session->ports >> 16),
		.source_port = ntohs(session->inner_ports),
		.backend_port = ntohs(session->inner_ports >> 16),
		.state = session_state(session->word),
		.foreign = session->word & HB_SESSION_FOREIGN,
		.idle_ms =
			MAX(hb_session_age(session->word, now), 0) * UINT64_C(1000) / HB_NAT_SECOND,
	};
}

/* Lets the flow's session, if it has one that its backend keeps, overrule the table. */
static int flow_follow_session(const struct program *program, uint32_t service,
			       const struct hb_tuple *tuple, struct flow_choice *choice,
			       struct error *err)
{
	struct hb_session session;
	uint32_t now;
	uint32_t id;

	if (!session_find(program, tuple, &session))
		return 0;
	id = heirs_find(program, hb_session_backend(session.word), service);
	if (!hb_backend_keeps(program->globals->backends[id].word, service,
			      tuple->protocol == IPPROTO_UDP ? HB_PACKET_UDP : HB_PACKET_TCP))
		return 0;
	if (program_nat_now(program, &now, err))
		return -1;
	choice->session = session_describe(program, &session, now);
	choice->tracked = true;
	choice->backend = choice->session.backend;
	choice->foreign = choice->session.foreign;
	choice->closed = hb_session_is_closed(session.word);
	choice->idle_ms = choice->session.idle_ms;
	return 0;
}

static int flow_choose(const struct program *program, uint32_t service,
		       const struct hb_tuple *tuple, struct flow_choice *choice, struct error *err)
{
	uint32_t kind = tuple->protocol == IPPROTO_UDP ? HB_PACKET_UDP : HB_PACKET_TCP;
	uint64_t entry = heirs_inherit(program, flows_find(program, tuple), service);
	const struct hb_backend *backend = &program->globals->backends[hb_flow_backend(entry)];
	struct table_view view;
	uint32_t now;
	int result = program_now(program, &now, err) ?: table_require(program, service, &view, err);

	if (result)
		return result;
	choice->slot = hb_table_slot(view.head, tuple);
	choice->by_table = program->globals->backend_info[view.slots[choice->slot]].key;
	choice->hash = hb_hash_tuple(&program->config.flow_secret, tuple);
	choice->session.state = NULL;
	choice->tracked = !(view.head->flags & HB_SERVICE_NAT) &&
			  view.head->flags & HB_SERVICE_TRACK_TCP << kind &&
			  hb_flow_holds(entry, backend, service, kind, now);
	choice->backend = choice->tracked
				  ? program->globals->backend_info[hb_flow_backend(entry)].key
				  : choice->by_table;
	choice->foreign = flows_find_foreign(program, tuple);
	choice->closed = hb_flow_state(entry) == HB_FLOW_CLOSED;
	choice->idle_ms = MAX(hb_flow_age(entry, now), 0) * HB_TICK_MS;
	choice->hop_count = 0;
	if (view.head->flags & HB_SERVICE_HOPS && kind == HB_PACKET_TCP)
		flow_list_hops(program,
			       &view.slots[hb_hop_list_index(view.head->size, choice->slot)],
			       choice);
	if (view.head->flags & HB_SERVICE_NAT)
		result = flow_follow_session(program, service, tuple, choice, err);
	table_close(&view);
	return result;
}

static uint32_t service_find_published(const struct dataplane *dataplane,
				       const struct hb_tuple *tuple)
{
	const struct service_map *published = &dataplane->service_map;
	struct hb_vip_match match;

	if (!hb_vip_find(&match, published->content, hb_service_map_mask(published->slots),
			 tuple->destination, tuple->ipv6))
		return 0;
	return hb_service_find(&match, tuple->protocol, tuple->ports >> 16) & HB_LISTED_ID;
}

uint32_t inspect_service(struct dataplane *dataplane, const struct hb_tuple *tuple)
{
	uint32_t service;

	pthread_mutex_lock(&dataplane->lock);
	service = service_find_published(dataplane, tuple);
	pthread_mutex_unlock(&dataplane->lock);
	return service;
}

struct session_views {
	struct session_view *items;
	size_t count;
};

/* Gives whether the table goes on beyond those slots. */
static bool sessions_describe(const struct dataplane *dataplane, const struct session_table *table,
			      uint32_t first, uint32_t now, struct session_views *views)
{
	const struct program *program = dataplane->program;
	uint32_t slots = session_table_slots(&table->size);
	struct hb_session session;

	for (uint32_t slot = first; slot < MIN(slots, first + SLOTS_PER_TURN); slot++) {
		struct session_view view;
		struct hb_tuple request;

		if (!session_read(&table->sessions[slot], &session) ||
		    !backend_has_flows(program, hb_session_backend(session.word)))
			continue;
		view = session_describe(program, &session, now);
		request = hb_session_request(&session, session.word);
		if (program->globals->backend_info[view.backend_id].former)
			view.service = service_find_published(dataplane, &request);
		*array_push(views) = view;
	}
	return first + SLOTS_PER_TURN < slots;
}

int inspect_sessions(struct dataplane *dataplane, session_taker take, void *context,
		     struct error *err)
{
	struct session_views views = { 0 };
	bool more = true;
	int result = 0;

	for (uint32_t first = 0; more; first += SLOTS_PER_TURN) {
		const struct program *program;
		uint32_t now;

		views.count = 0;
		pthread_mutex_lock(&dataplane->lock);
		program = dataplane->program;
		result = program_nat_now(program, &now, err);
		more = !result &&
		       sessions_describe(dataplane, &program->old_sessions, first, now, &views);
		more |= !result &&
			sessions_describe(dataplane, &program->sessions, first, now, &views);
		pthread_mutex_unlock(&dataplane->lock);
		for (size_t i = 0; i < views.count; i++) {
			if (!take(context, &views.items[i])) {
				more = false;
				break;
			}
		}
	}
	free(views.items);
	return result;
}

int inspect_flow(struct dataplane *dataplane, uint32_t service, const struct hb_tuple *tuple,
		 struct flow_choice *choice, struct error *err)
{
	int result;

	pthread_mutex_lock(&dataplane->lock);
	result = program_flush_logs(dataplane->program, err) < 0
			 ? -1
			 : flow_choose(dataplane->program, service, tuple, choice, err);
	pthread_mutex_unlock(&dataplane->lock);
	return result;
}

struct flow_capacity inspect_capacity(struct dataplane *dataplane)
{
	struct flow_capacity capacity;

	pthread_mutex_lock(&dataplane->lock);
	capacity.flows =
		dataplane->program->config.buckets * (HB_BUCKET_ENTRIES / HB_ENTRIES_PER_FLOW);
	capacity.resizing = dataplane->program->config.old_buckets;
	capacity.sessions = program_sizes(dataplane->program).sessions.capacity;
	pthread_mutex_unlock(&dataplane->lock);
	return capacity;
}

void inspect_answered_vips(const struct dataplane *dataplane, answered_taker take, void *context)
{
	array_for_each(vip, &dataplane->answered_vips)
		take(context, vip);
}

void inspect_backends(const struct dataplane *dataplane, backend_taker take, void *context)
{
	const struct program *program = dataplane->program;

	for (uint32_t id = 1; program && id < HB_BACKEND_IDS; id++)
		if (backend_service(program, id) && !program->globals->backend_info[id].former)
			take(context, program->services[backend_service(program, id)].name,
			     &program->globals->backend_info[id], backend_live_path(program, id));
}
