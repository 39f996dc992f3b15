// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Views of services and their backends. */
#include "api/views.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "config/service_check.h"
#include "dataplane/inspect.h"
#include "reconcile/backend_path.h"
#include "util/clock.h"

ssize_t view_find_service(struct view *view)
{
	const struct config *config = &view->daemon->model->running;
	const struct service *service =
		config_require(config, view_argument(view, "service"), view->err);

	if (service)
		return service - config->services.items;
	view->status = STATUS_NOT_FOUND;
	return -1;
}

json_t *fingerprint_json(uint64_t fingerprint)
{
	return json_sprintf("%016" PRIx64, fingerprint);
}

static const char *backend_standing(const struct backend_state *backend)
{
	if (backend->removing)
		return backend->handover ? "serves until a newcomer is up"
					 : "keeps its flows until drain_timeout";
	if (backend->held_back)
		return backend->drained ? "drained by command" : "drained in the configuration";
	return backend->ramp < RAMP_STEPS ? "in slow start" : "";
}

static json_t *backend_reason(const struct daemon *daemon, size_t pool,
			      const struct backend_state *backend)
{
	const struct config *config = &daemon->model->running;
	const char *path_error =
		backend_path_error(&daemon->applied->net, config, &config->services.items[pool],
				   &backend->key.address);
	struct error finding =
		health_sync_reason(&daemon->health_sync, pool,
				   backend - daemon->model->pools.items[pool].backends.items);
	const char *standing = backend_standing(backend);
	const char *trouble = path_error ?: finding.text;

	if (!*trouble && backend->status == BACKEND_STARTING)
		trouble = "waiting for its first check";
	return json_sprintf("%s%s%s", standing, *standing && *trouble ? "; " : "", trouble);
}

/* Flows that reach a backend by a hop are not seen here, so they are given all of drain_timeout. */
static json_int_t unseen_flows_ms(const struct service *service,
				  const struct backend_state *backend)
{
	return service->second_chance && backend->held_back
		       ? MAX(backend->since + service->drain_timeout_ms - clock_wall_ms(), 0)
		       : 0;
}

static json_t *path_describe(const struct daemon *daemon, const struct service *service,
			     const struct plan_backend *planned)
{
	const struct net_snapshot *net = &daemon->applied->net;
	const struct link *link = links_find_index(&net->links, planned->path.device);

	return json_pack(
		"{ss? ss? si sb ss?}", "interface", link ? link->name : NULL, "next_hop",
		link ? addr_text(&net_snapshot_nexthop(net, &planned->key.address)->via).text
		     : NULL,
		"mtu", planned->live_path.mtu, "mtu_from_icmp",
		planned->path.flags & HB_PATH_LEARNT_MTU, "obstacle",
		backend_path_error(net, &daemon->model->running, service, &planned->key.address));
}

static int backends_append(struct view *view, size_t index, json_t *list)
{
	const struct daemon *daemon = view->daemon;
	const struct service *service = &daemon->model->running.services.items[index];
	const struct plan_backend *planned =
		daemon->applied->plan.services.items[index].backends.items;

	array_for_each(backend, &daemon->model->pools.items[index].backends) {
		struct hb_traffic traffic;

		if (inspect_traffic(daemon->reconciler.dataplane, planned->id, &traffic, view->err))
			return -1;
		json_array_append_new(
			list,
			json_pack("{ss ss ss so sI si sb sf sI sI sI sI sI so}", "service",
				  service->name, "address", backend_key_text(&backend->key).text,
				  "state", backend_status_names[backend->status], "reason",
				  backend_reason(daemon, index, backend), "since",
				  (json_int_t)backend->since / 1000, "weight",
				  backend->config.weight, "backup", backend->config.backup, "share",
				  (double)planned->slots / service->table_size, "flows",
				  (json_int_t)daemon->flow_counts->open[planned->id],
				  "flows_age_ms", (json_int_t)(clock_ms() - daemon->flow_counts_ms),
				  "unseen_flows_ms", unseen_flows_ms(service, backend), "packets",
				  (json_int_t)traffic.packets, "bytes", (json_int_t)traffic.bytes,
				  "path", path_describe(daemon, service, planned)));
		planned++;
	}
	return 0;
}

static json_t *backends_of(struct view *view, size_t first, size_t end)
{
	json_t *list = json_array();

	for (size_t i = first; i < end; i++) {
		if (backends_append(view, i, list)) {
			json_decref(list);
			return NULL;
		}
	}
	return list;
}

json_t *view_backends(struct view *view)
{
	ssize_t index = view_argument(view, "service") ? view_find_service(view) : 0;

	if (index < 0)
		return NULL;
	daemon_refresh_flow_counts(view->daemon);
	return backends_of(view, index,
			   view_argument(view, "service") ? (size_t)index + 1
							  : view->daemon->model->pools.count);
}

/* The outer sources in use, which receivers must trust. */
static json_t *sources_describe(const struct plan_service *service)
{
	ARRAY(struct hb_addr) sources = { 0 };
	json_t *list = json_array();

	array_for_each(backend, &service->backends)
		if (hb_forward_is_tunnel(backend->path.forward))
			*array_push(&sources) = backend->path.source;
	addrs_sort_unique(&sources);
	array_for_each(source, &sources)
		json_array_append_new(list, json_string(addr_text(source).text));
	free(sources.items);
	return list;
}

static json_t *service_describe(struct view *view, size_t index)
{
	const struct service *service = &view->daemon->model->running.services.items[index];
	const struct plan_service *planned = &view->daemon->applied->plan.services.items[index];
	json_t *backends = backends_of(view, index, index + 1);
	json_t *object;

	if (!backends)
		return NULL;
	object = json_pack("{ss}", "name", service->name);
	settings_write(service_settings, service, NULL, object);
	json_object_set_new(object, "fingerprint", fingerprint_json(planned->head.fingerprint));
	json_object_set_new(json_object_get(object, "check"), "type",
			    json_string(check_type_names[check_resolve(service).type]));
	json_object_set_new(object, "shortage", json_boolean(planned->shortage));
	json_object_set_new(object, "sources", sources_describe(planned));
	json_object_set_new(object, "backends", backends);
	return object;
}

json_t *view_service(struct view *view)
{
	ssize_t index = view_find_service(view);

	daemon_refresh_flow_counts(view->daemon);
	return index < 0 ? NULL : service_describe(view, index);
}

json_t *view_services(struct view *view)
{
	json_t *list = json_array();

	daemon_refresh_flow_counts(view->daemon);
	for (size_t i = 0; i < view->daemon->model->pools.count; i++) {
		if (json_array_append_new(list, service_describe(view, i))) {
			json_decref(list);
			return NULL;
		}
	}
	return list;
}
