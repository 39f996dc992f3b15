// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Views of services and their backends. */
#include "api/views.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "api/nat_figures.h"
#include "api/views_sync.h"
#include "api/warnings.h"
#include "config/service_check.h"
#include "dataplane/inspect.h"
#include "state/weights.h"
#include "util/clock.h"

struct wanted_backends {
	struct hb_backend_key *items;
	size_t count;
};

const struct applied_service *view_find_service(struct view *view)
{
	const struct applied_state *applied = view->snapshot->applied;
	const char *name = view_argument(view, "service");

	if (config_require(&applied->model->running, name, view->err))
		return applied_services_find(&applied->services, name);
	view->status = STATUS_NOT_FOUND;
	return NULL;
}

json_t *view_fingerprint(uint64_t fingerprint)
{
	return json_sprintf("%016" PRIx64, fingerprint);
}

json_t *view_add_backend(json_t *object, const struct hb_backend_key *key)
{
	json_object_set_new(object, "address",
			    key->address.family ? json_string(addr_text(&key->address).text)
						: json_null());
	json_object_set_new(object, "port", key->port ? json_integer(key->port) : json_null());
	return object;
}

static const char *backend_standing(const struct applied_backend *applied)
{
	const struct plan_backend *planned = applied->planned;
	const struct backend_state *backend = applied->state;

	if (applied->service->single_primary && backend->health == HEALTH_UP && !planned->keeps)
		return "its check passes, but another is chosen";
	if (planned->handover != HANDOVER_OVER && !planned->weight)
		return "held in reserve";
	if (planned->handover != HANDOVER_OVER)
		return planned->handover == HANDOVER_STALLED
			       ? "serves to avert a shortage"
			       : "serves until the newcomers have been checked";
	if (backend->removing)
		return "keeps its flows until drain_timeout";
	if (backend->held_back)
		return backend->drained ? "drained by command" : "drained in the configuration";
	return backend->ramp < RAMP_STEPS ? "in slow start" : "";
}

static json_t *backend_reason(const struct snapshot *snapshot,
			      const struct applied_backend *backend)
{
	const char *trouble = backend->path_error ?: snapshot_health_reason(snapshot, backend);
	const char *standing = backend_standing(backend);

	if (!*trouble && backend->state->status == BACKEND_STARTING)
		trouble = "waiting for its first check";
	return json_sprintf("%s%s%s", standing, *standing && *trouble ? "; " : "", trouble);
}

/*
 * Flows that reach a backend by a hop are not seen here, so they are given all of drain_timeout.
 * So are those that its persistent clients may yet open, which the program ends on a whole second.
 */
static json_int_t unseen_flows_ms(const struct applied_backend *backend, uint32_t clients)
{
	const struct backend_state *state = backend->state;
	const struct service *service = backend->service;

	if (clients && backend->planned->clients_until)
		return MAX(backend->planned->clients_until + 1000 - clock_steady_ms(), 0);
	return service->second_chance && state->held_back
		       ? MAX(state->since + service->drain_timeout_ms - clock_steady_ms(), 0)
		       : 0;
}

static json_t *path_describe(const struct net_snapshot *net, const struct applied_backend *backend)
{
	const struct plan_backend *planned = backend->planned;
	bool to_host = planned->path.flags & HB_PATH_TO_HOST;
	const struct link *link =
		to_host ? NULL : links_find_index(&net->links, planned->path.device);

	return json_pack(
		"{ss? ss? si sb so* ss?}", "interface", link ? link->name : NULL, "next_hop",
		link ? addr_text(&net_snapshot_nexthop(net, &backend->key.address)->via).text
		     : NULL,
		"mtu", planned->live_path.mtu, "mtu_from_icmp",
		planned->path.flags & HB_PATH_LEARNT_MTU, "detour",
		planned->path.flags & (HB_PATH_DETOUR | HB_PATH_TO_HOST) ? json_true() : NULL,
		"obstacle", backend->path_error);
}

static const char *backend_drained_by(const struct applied_backend *backend)
{
	const struct backend_state *state = backend->state;

	if (strcmp(applied_backend_state_name(backend), "draining") != 0)
		return NULL;
	if (state->config.draining)
		return "configuration";
	return state->drained ? "command" : "check";
}

static void backend_add_nat(json_t *object, struct port_use use, const struct hb_traffic *replies)
{
	json_object_update_new(object, json_pack("{sI sI sI sI}", "reply_packets",
						 (json_int_t)replies->packets, "reply_bytes",
						 (json_int_t)replies->bytes, "source_ports",
						 (json_int_t)use.ports, "source_ports_used",
						 (json_int_t)use.used));
}

static json_t *backend_describe(struct view *view, const struct applied_backend *backend)
{
	const struct plan_backend *planned = backend->planned;
	const struct backend_state *state = backend->state;
	const struct snapshot *snapshot = view->snapshot;
	bool nat = hb_forward_is_nat(backend->service->forward);
	const uint32_t clients = snapshot->flow_counts->persistent[planned->id];
	struct hb_traffic traffic;
	struct hb_traffic replies;
	json_t *object;

	if (inspect_traffic(snapshot->dataplane, planned->id, &traffic, view->err) ||
	    (nat && inspect_replies(snapshot->dataplane, planned->id, &replies, view->err)))
		return NULL;
	object = view_add_backend(json_pack("{ss}", "service", backend->service->name),
				  &backend->key);
	json_object_update_new(
		object,
		json_pack("{ss ss* so so* sI si sb sf sI sI sI sI sI sI so}", "state",
			  applied_backend_state_name(backend), "drained_by",
			  backend_drained_by(backend), "reason", backend_reason(snapshot, backend),
			  "inherited_at_ms",
			  state->inherited_ms ? json_integer(state->inherited_ms) : NULL, "since",
			  (json_int_t)clock_to_wall_ms(state->since) / 1000, "weight",
			  state->config.weight, "backup", state->config.backup, "share",
			  (double)planned->slots / backend->service->table_size, "flows",
			  (json_int_t)applied_backend_own_flows(backend, snapshot->flow_counts),
			  "half_open",
			  (json_int_t)snapshot->flow_counts->handshakes[planned->id].opening,
			  "flows_age_ms", (json_int_t)(clock_ms() - snapshot->flow_counts_ms),
			  "unseen_flows_ms", unseen_flows_ms(backend, clients), "packets",
			  (json_int_t)traffic.packets, "bytes", (json_int_t)traffic.bytes, "path",
			  path_describe(&snapshot->applied->net, backend)));
	if (nat)
		backend_add_nat(object, nat_port_use(snapshot, backend), &replies);
	if (backend->service->persist_ms)
		json_object_set_new(object, "persistent_clients", json_integer(clients));
	if (state->config.server_id.length)
		json_object_set_new(object, "server_id",
				    json_string(server_id_text(&state->config.server_id).text));
	sync_add_to_backend(object, snapshot, backend);
	return object;
}

/* `address` has those that are wanted, with commas between them; without it, all are. */
static int wanted_backends_read(struct view *view, struct wanted_backends *wanted)
{
	char *list = mem_format("%s", view_argument(view, "address") ?: "");
	int result = 0;

	for (char *rest = list; view_argument(view, "address") && rest && !result;)
		result = backend_key_parse(strsep(&rest, ","), array_push(wanted), view->err);
	array_sort(wanted, backend_key_order_unchecked);
	free(list);
	return result;
}

/* A bare address stands for all its ports. */
static bool backend_is_wanted(const struct wanted_backends *wanted,
			      const struct hb_backend_key *key)
{
	const struct hb_backend_key bare = { .address = key->address };

	return !wanted->count || array_search(wanted, key, backend_key_order_unchecked) ||
	       array_search(wanted, &bare, backend_key_order_unchecked);
}

/* Of `count` services in a row. */
static json_t *backends_describe(struct view *view, const struct applied_service *services,
				 size_t count)
{
	struct wanted_backends wanted = { 0 };
	json_t *list = wanted_backends_read(view, &wanted) ? NULL : json_array();

	if (!list)
		view->status = STATUS_BAD_REQUEST;
	for (size_t i = 0; list && i < count; i++) {
		array_for_each(backend, &services[i].backends) {
			if (!backend_is_wanted(&wanted, &backend->key))
				continue;
			if (json_array_append_new(list, backend_describe(view, backend))) {
				json_decref(list);
				list = NULL;
				break;
			}
		}
	}
	free(wanted.items);
	return list;
}

json_t *view_backends(struct view *view)
{
	const struct applied_services *all = &view->snapshot->applied->services;
	const struct applied_service *named;

	if (!view_argument(view, "service"))
		return backends_describe(view, all->items, all->count);
	named = view_find_service(view);
	return named ? backends_describe(view, named, 1) : NULL;
}

/* The outer sources in use, which receivers must trust; under NAT, where replies must come. */
static json_t *sources_describe(const struct applied_state *applied,
				const struct applied_service *service)
{
	struct nat_sources sources = { 0 };
	json_t *list = json_array();

	array_for_each(backend, &service->backends) {
		if (hb_forward_is_tunnel(backend->planned->path.forward))
			*array_push(&sources) = backend->planned->path.source;
		nat_sources_add(&sources, applied, backend);
	}
	addrs_sort_unique(&sources);
	array_for_each(source, &sources)
		json_array_append_new(list, json_string(addr_text(source).text));
	free(sources.items);
	return list;
}

/* Among other services, a long list is only counted. */
static void settings_describe(const struct service *service, bool alone, json_t *object)
{
	struct service brief = *service;
	struct prefixes *lists[] = { &brief.access.allow, &brief.access.deny };
	static const char *const keys[] = { "allow", "deny" };
	size_t bulks[ARRAY_SIZE(keys)];

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		bulks[i] =
			alone ? 0 : setting_bulk(setting_find(service_settings, keys[i]), service);
		lists[i]->count -= bulks[i];
	}
	settings_write(service_settings, &brief, NULL, object);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (bulks[i])
			json_object_set_new(object, keys[i],
					    json_pack("{sI}", "count", (json_int_t)bulks[i]));
}

static json_t *service_describe(struct view *view, const struct applied_service *applied)
{
	const struct service *service = applied->config;
	const struct plan_service *planned = applied->planned;
	json_t *backends = backends_describe(view, applied, 1);
	json_t *object;

	if (!backends)
		return NULL;
	object = json_pack("{ss}", "name", service->name);
	settings_describe(service, view_argument(view, "service"), object);
	json_object_set_new(object, "fingerprint", view_fingerprint(planned->head.fingerprint));
	json_object_set_new(json_object_get(object, "check"), "type",
			    json_string(check_type_names[check_resolve(service).type]));
	json_object_set_new(object, "shortage", json_boolean(planned->shortage));
	json_object_set_new(object, "handshakes",
			    json_string(handshakes_state(view->snapshot, service->name)));
	json_object_set_new(object, "sources", sources_describe(view->snapshot->applied, applied));
	json_object_set_new(object, "backends", backends);
	return object;
}

json_t *view_service(struct view *view)
{
	const struct applied_service *service = view_find_service(view);

	return service ? service_describe(view, service) : NULL;
}

json_t *view_services(struct view *view)
{
	json_t *list = json_array();

	array_for_each(service, &view->snapshot->applied->services) {
		if (json_array_append_new(list, service_describe(view, service))) {
			json_decref(list);
			return NULL;
		}
	}
	return list;
}
