// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The view of NAT's sessions, and of persistent clients. */
#include "api/views.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <sys/param.h>

#include "dataplane/policies/inspect.h"

#define DEFAULT_LIMIT "1000"
/* Each takes over a kilobyte while the answer is being made. */
#define LIMIT_MAX 100000

struct listing {
	const char *names[HB_SERVICE_IDS]; /* of the services that are wanted, by id */
	struct hb_backend_key backend; /* with family 0, any */
	struct hb_addr client; /* likewise */
	uint32_t client_bits;
	uint32_t limit;
	ARRAY(struct session_view) sessions;
	uint32_t total;
	ARRAY(struct client_view) clients;
	uint32_t total_clients;
};

static int filters_read(const struct view *view, struct listing *listing)
{
	const char *backend = view_argument(view, "backend");
	const char *client = view_argument(view, "client");
	struct error *err = view->err;

	if (backend && backend_key_parse(backend, &listing->backend, err))
		return error_prefix(err, "backend");
	if (client && addr_parse_prefix(client, &listing->client, &listing->client_bits, err))
		return error_prefix(err, "client");
	if (number_parse(view_argument(view, "limit") ?: DEFAULT_LIMIT, 0, LIMIT_MAX,
			 &listing->limit, err))
		return error_prefix(err, "limit");
	return 0;
}

/* `named` is null for all. */
static int services_choose(const struct view *view, const struct applied_service *named,
			   struct listing *listing)
{
	if (named && !hb_forward_is_nat(named->config->forward) && !named->config->persist_ms)
		return error_set(view->err,
				 "service \"%s\" forwards by %s, and only NAT sessions and "
				 "persistent clients can be listed; \"halbach which\" finds one "
				 "flow, and \"halbach backend list\" counts them",
				 named->name, forward_names[named->config->forward]);
	array_for_each(service, &view->snapshot->applied->services)
		if (!named || service == named)
			listing->names[service->planned->id] = service->name;
	return 0;
}

/* By the port that the session goes to, which the backend need not be listed with. */
static bool session_has_backend(const struct session_view *session,
				const struct hb_backend_key *key)
{
	return backend_key_names(key, &(struct hb_backend_key){ .address = session->backend.address,
								.port = session->backend_port });
}

static bool session_take(void *context, const struct session_view *session)
{
	struct listing *listing = context;

	if (listing->names[session->service] &&
	    (!listing->backend.address.family || session_has_backend(session, &listing->backend)) &&
	    (!listing->client.family ||
	     addr_in_prefix(&session->client, &listing->client, listing->client_bits)) &&
	    listing->total++ < listing->limit)
		*array_push(&listing->sessions) = *session;
	return true;
}

/* One that is wider than the prefix asked for has that prefix's addresses too. */
static void client_take(void *context, const struct client_view *client)
{
	struct listing *listing = context;

	if (listing->names[client->service] &&
	    (!listing->backend.address.family ||
	     backend_key_names(&listing->backend, &client->backend)) &&
	    (!listing->client.family ||
	     addr_in_prefix(&client->prefix.address, &listing->client,
			    MIN(listing->client_bits, client->prefix.length))) &&
	    listing->total_clients++ < listing->limit)
		*array_push(&listing->clients) = *client;
}

static json_t *clients_describe(struct listing *listing)
{
	json_t *list = json_array();

	array_sort(&listing->clients, prefix_order);
	array_for_each(client, &listing->clients)
		json_array_append_new(
			list,
			view_add_backend(json_pack("{ss ss ss sI so*}", "service",
						   listing->names[client->service], "client",
						   prefix_text(&client->prefix).text, "state",
						   client->opening ? "opening" : "persistent",
						   "idle_ms", (json_int_t)client->idle_ms,
						   "at_peer", client->foreign ? json_true() : NULL),
					 &client->backend));
	return list;
}

static int session_order(const void *left, const void *right)
{
	const struct session_view *a = left;
	const struct session_view *b = right;

	return addr_order(&a->client, &b->client) ?: a->client_port - b->client_port;
}

json_t *view_session(const struct session_view *session, const char *service)
{
	return json_pack("{ss ss ss ss ss ss si ss sI so*}", "service", service, "protocol",
			 session->protocol == IPPROTO_UDP ? "udp" : "tcp", "client",
			 endpoint_text(&session->client, session->client_port).text, "vip",
			 endpoint_text(&session->vip, session->vip_port).text, "source",
			 endpoint_text(&session->source, session->source_port).text, "address",
			 addr_text(&session->backend.address).text, "port", session->backend_port,
			 "state", session->state, "idle_ms", (json_int_t)session->idle_ms,
			 "at_peer", session->foreign ? json_true() : NULL);
}

static json_t *listing_describe(const struct view *view, struct listing *listing)
{
	json_t *flows = json_array();

	array_sort(&listing->sessions, session_order);
	array_for_each(session, &listing->sessions)
		json_array_append_new(flows,
				      view_session(session, listing->names[session->service]));
	return json_pack("{sb sI sb so sb sI so}", "nat",
			 inspect_capacity(view->snapshot->dataplane).sessions > 0, "total",
			 (json_int_t)listing->total, "truncated",
			 MAX(listing->total, listing->total_clients) > listing->limit, "flows",
			 flows, "persist",
			 inspect_affinity_capacity(view->snapshot->dataplane, HB_TABLE_CLIENTS) > 0,
			 "total_clients", (json_int_t)listing->total_clients, "clients",
			 clients_describe(listing));
}

json_t *view_flows(struct view *view)
{
	const struct applied_service *named = NULL;
	struct listing *listing;
	json_t *reply = NULL;

	if (view_argument(view, "service") && !(named = view_find_service(view)))
		return NULL;
	listing = mem_alloc(1, sizeof(*listing));
	if (filters_read(view, listing) || services_choose(view, named, listing))
		view->status = STATUS_BAD_REQUEST;
	else if (!inspect_sessions(view->snapshot->dataplane, session_take, listing, view->err) &&
		 !inspect_clients(view->snapshot->dataplane, client_take, listing, view->err))
		reply = listing_describe(view, listing);
	free(listing->sessions.items);
	free(listing->clients.items);
	free(listing);
	return reply;
}
