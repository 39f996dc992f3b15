// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Views of the daemon's state: services, backends, interfaces and the configuration. */
#include "daemon/views.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "config/changes.h"
#include "config/form.h"
#include "daemon/events.h"
#include "daemon/routing.h"
#include "dataplane/inspect.h"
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

static json_t *interfaces_describe(const struct report *report)
{
	json_t *list = json_array();

	array_for_each(interface, &report->interfaces)
		json_array_append_new(
			list,
			json_pack("{ss ss ss? sb so? ss}", "name", interface->name, "state",
				  interface_state_names[interface->state], "mode",
				  interface->program ? xdp_mode_name(interface->mode) : NULL,
				  "shared", interface->program && interface->shared, "program",
				  interface->program ? json_integer(interface->program) : NULL,
				  "reason", interface->reason.text));
	return list;
}

static json_t *overlay_lines(const struct model *model)
{
	json_t *lines = json_array();

	config_describe_changes(&model->file->config, &model->running, lines);
	return lines;
}

static json_t *file_describe(const struct daemon *daemon)
{
	json_t *lines = overlay_lines(daemon->model);
	json_t *object = json_pack("{ss? ss* sb}", "file", daemon->model->file->path, "error",
				   *daemon->file_error.text ? daemon->file_error.text : NULL,
				   "overlay", json_array_size(lines) > 0);

	json_decref(lines);
	return object;
}

static json_t *warnings_describe(const struct report *report)
{
	json_t *lines = json_array();
	const char *line;
	json_t *general;

	json_object_foreach(report->problems, line, general)
		if (json_is_true(general))
			json_array_append_new(lines, json_string(line));
	return lines;
}

static json_t *flows_describe(const struct daemon *daemon)
{
	struct flow_capacity capacity = inspect_capacity(daemon->reconciler.dataplane);

	return json_pack("{sI sI sb}", "capacity", (json_int_t)capacity.flows, "tracked",
			 (json_int_t)daemon->census->entries, "resizing", capacity.resizing);
}

json_t *view_ready(struct view *view)
{
	const struct readiness *readiness = &view->daemon->report->readiness;
	const struct model *model = view->daemon->model;
	json_t *vips = json_array();

	array_for_each(vip, &readiness->vips)
		json_array_append_new(vips, json_pack("{ss sb ss}", "address",
						      addr_text(&vip->address).text, "ready",
						      vip->state == VIP_READY, "reason",
						      vip_reasons[vip->state]));
	return json_pack("{sb ss sb so? so}", "ready", readiness->state == VIP_READY, "reason",
			 vip_reasons[readiness->state], "withdrawn", model->withdrawn, "table",
			 model->running.announce_table ? json_integer(model->running.announce_table)
						       : NULL,
			 "vips", vips);
}

json_t *view_status(struct view *view)
{
	const struct daemon *daemon = view->daemon;
	json_t *services = view_services(view);
	bool forwarding = false;

	if (!services)
		return NULL;
	array_for_each(interface, &daemon->report->interfaces)
		forwarding |= interface->state == INTERFACE_ATTACHED;
	return json_pack("{sb so sb ss so sO so so so so}", "running", true, "announce",
			 view_ready(view), "forwarding", forwarding, "version", HALBACH_VERSION,
			 "interfaces", interfaces_describe(daemon->report), "exits",
			 daemon->report->exits, "config", file_describe(daemon), "flows",
			 flows_describe(daemon), "warnings", warnings_describe(daemon->report),
			 "services", services);
}

#define REASON_NAME(constant, name, meaning) #name,

static json_t *counters_describe(const char *const *names, const __u64 *values, size_t count)
{
	json_t *object = json_object();

	for (size_t i = 0; i < count; i++)
		json_object_set_new(object, names[i], json_integer((json_int_t)values[i]));
	return object;
}

static json_t *checks_describe(const struct daemon *daemon)
{
	struct checker_counts counts = checker_count(daemon->watch.checker);

	return json_pack("{sI sI sI sI}", "probes", (json_int_t)counts.probes, "passed",
			 (json_int_t)counts.outcomes[OUTCOME_PASS], "failed",
			 (json_int_t)counts.outcomes[OUTCOME_FAIL], "inconclusive",
			 (json_int_t)counts.outcomes[OUTCOME_UNSURE]);
}

json_t *view_stats(struct view *view)
{
	static const char *const events[] = { HB_EVENTS(REASON_NAME) };
	static const char *const drops[] = { HB_DROPS(REASON_NAME) };
	struct hb_counters counters;
	json_t *backends;

	if (inspect_counters(view->daemon->reconciler.dataplane, &counters, view->err) ||
	    !(backends = view_backends(view)))
		return NULL;
	return json_pack("{so sI so so so so}", "checks", checks_describe(view->daemon),
			 "tables_swapped",
			 (json_int_t)view->daemon->reconciler.dataplane->tables_swapped, "drops",
			 counters_describe(drops, counters.drops, HB_DROP_COUNT), "events",
			 counters_describe(events, counters.events, HB_EVENT_COUNT), "flows",
			 flows_describe(view->daemon), "backends", backends);
}

json_t *view_config(struct view *view)
{
	return config_write(&view->daemon->model->running);
}

json_t *view_overlay(struct view *view)
{
	return json_pack("{so}", "changes", overlay_lines(view->daemon->model));
}

json_t *view_events(struct view *view)
{
	static const char *const keys[] = { "after", "since" };
	uint64_t bounds[ARRAY_SIZE(keys)];

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const char *text = view_argument(view, keys[i]) ?: "0";

		bounds[i] = strtoull(text, NULL, 10);
		if (!*text || text[strspn(text, "0123456789")]) {
			view->status = STATUS_BAD_REQUEST;
			error_format(view->err, "%s must be a whole number", keys[i]);
			return NULL;
		}
	}
	return events_after(bounds[0], bounds[1]);
}
