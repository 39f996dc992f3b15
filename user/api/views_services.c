// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Views of services and their backends. */
#include "api/views.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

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

static const char *member_standing(const struct member *member)
{
	if (member->removing)
		return member->relief ? "serves until a newcomer is up"
				      : "keeps its flows until drain_timeout";
	if (member->held_back)
		return member->drained ? "drained by command" : "drained in the configuration";
	return member->ramp < RAMP_STEPS ? "in slow start" : "";
}

static json_t *member_reason(const struct daemon *daemon, size_t pool, const struct member *member)
{
	const struct config *config = &daemon->model->running;
	const char *obstacle =
		path_obstacle(&daemon->report->survey, config, &config->services.items[pool],
			      &member->backend.address);
	struct error finding = watch_reason(
		&daemon->watch, pool, member - daemon->model->pools.items[pool].members.items);
	const char *standing = member_standing(member);
	const char *trouble = obstacle ?: finding.text;

	if (!*trouble && member->state == MEMBER_STARTING)
		trouble = "waiting for its first check";
	return json_sprintf("%s%s%s", standing, *standing && *trouble ? "; " : "", trouble);
}

/* Flows that reach a backend by a hop are not seen here, so they are given all of drain_timeout. */
static json_int_t unseen_flows_ms(const struct service *service, const struct member *member)
{
	return service->second_chance && member->held_back
		       ? MAX(member->since + service->drain_timeout_ms - clock_wall_ms(), 0)
		       : 0;
}

static json_t *path_describe(const struct daemon *daemon, const struct service *service,
			     const struct plan_member *planned)
{
	const struct survey *survey = &daemon->report->survey;
	const struct link *link = links_find_index(&survey->links, planned->path.device);

	return json_pack(
		"{ss? ss? si sb ss?}", "interface", link ? link->name : NULL, "next_hop",
		link ? addr_text(&survey_hop(survey, &planned->address)->via).text : NULL, "mtu",
		planned->live_path.mtu, "mtu_from_icmp", planned->path.flags & HB_PATH_HEARSAY,
		"obstacle",
		path_obstacle(survey, &daemon->model->running, service, &planned->address));
}

static int backends_append(struct view *view, size_t index, json_t *list)
{
	const struct daemon *daemon = view->daemon;
	const struct service *service = &daemon->model->running.services.items[index];
	const struct plan_member *planned =
		daemon->report->plan.services.items[index].members.items;

	array_for_each(member, &daemon->model->pools.items[index].members) {
		struct hb_traffic traffic;

		if (inspect_traffic(daemon->reconciler.dataplane, planned->id, &traffic, view->err))
			return -1;
		json_array_append_new(
			list,
			json_pack("{ss ss ss so sI si sb sf sI sI sI sI sI so}", "service",
				  service->name, "address",
				  addr_text(&member->backend.address).text, "state",
				  member_state_names[member->state], "reason",
				  member_reason(daemon, index, member), "since",
				  (json_int_t)member->since / 1000, "weight",
				  member->backend.weight, "backup", member->backend.backup, "share",
				  (double)planned->slots / service->table_size, "flows",
				  (json_int_t)daemon->census->open[planned->id], "flows_age_ms",
				  (json_int_t)(clock_ms() - daemon->census_ms), "unseen_flows_ms",
				  unseen_flows_ms(service, member), "packets",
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
	daemon_refresh_census(view->daemon);
	return backends_of(view, index,
			   view_argument(view, "service") ? (size_t)index + 1
							  : view->daemon->model->pools.count);
}

/* The outer sources in use, which receivers must trust. */
static json_t *sources_describe(const struct plan_service *service)
{
	ARRAY(struct hb_addr) sources = { 0 };
	json_t *list = json_array();

	array_for_each(member, &service->members)
		if (hb_forward_is_tunnel(member->path.forward))
			*array_push(&sources) = member->path.source;
	array_sort_unique(&sources, addr_order);
	array_for_each(source, &sources)
		json_array_append_new(list, json_string(addr_text(source).text));
	free(sources.items);
	return list;
}

static json_t *service_describe(struct view *view, size_t index)
{
	const struct service *service = &view->daemon->model->running.services.items[index];
	const struct plan_service *planned = &view->daemon->report->plan.services.items[index];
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

	daemon_refresh_census(view->daemon);
	return index < 0 ? NULL : service_describe(view, index);
}

json_t *view_services(struct view *view)
{
	json_t *list = json_array();

	daemon_refresh_census(view->daemon);
	for (size_t i = 0; i < view->daemon->model->pools.count; i++) {
		if (json_array_append_new(list, service_describe(view, i))) {
			json_decref(list);
			return NULL;
		}
	}
	return list;
}
