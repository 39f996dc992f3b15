// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Views of the daemon's state: interfaces, counters and the configuration. */
#include "api/views.h"

#include <stdlib.h>
#include <string.h>

#include "api/nat_figures.h"
#include "api/views_sync.h"
#include "api/warnings.h"
#include "config/diff.h"
#include "config/json.h"
#include "dataplane/inspect.h"
#include "util/events.h"

static json_t *interfaces_describe(const struct applied_state *applied)
{
	json_t *list = json_array();

	array_for_each(interface, &applied->interfaces)
		json_array_append_new(
			list,
			json_pack("{ss ss ss? sb sb so? ss}", "name", interface->name, "state",
				  interface_state_names[interface->state], "mode",
				  interface->program ? xdp_mode_name(interface->mode) : NULL,
				  "shared", interface->program && interface->shared,
				  "lacks_headroom", interface->lacks_headroom, "program",
				  interface->program ? json_integer(interface->program) : NULL,
				  "reason", interface->reason.text));
	return list;
}

static json_t *overlay_lines(const struct model *model)
{
	json_t *lines = json_array();

	diff_describe_config(&model->file->config, &model->running, lines);
	return lines;
}

static json_t *file_describe(const struct snapshot *snapshot)
{
	json_t *lines = overlay_lines(snapshot->applied->model);
	json_t *object =
		json_pack("{ss? ss* sb}", "file", snapshot->applied->model->file->path, "error",
			  *snapshot->file_error.text ? snapshot->file_error.text : NULL, "overlay",
			  json_array_size(lines) > 0);

	json_decref(lines);
	return object;
}

static json_t *flows_describe(const struct snapshot *snapshot)
{
	struct flow_capacity capacity = inspect_capacity(snapshot->dataplane);

	return json_pack("{sI sI sb sb}", "capacity", (json_int_t)capacity.flows, "tracked",
			 (json_int_t)snapshot->flow_counts->entries, "resizing", capacity.resizing,
			 "refusing", warnings_have_refusals(snapshot));
}

/* Who answers ARP for each VIP that is on a link. */
static json_t *on_link_describe(const struct net_snapshot *net)
{
	json_t *list = json_array();

	array_for_each(vip, &net->vip_links) {
		const char *state = vip->verdict.rival == RIVAL_STRANGER ? "taken" : "standby";

		if (vip->verdict.answers)
			state = vip->role == VIP_ROLE_HOST ? "host" : "answering";
		json_array_append_new(
			list,
			json_pack("{ss ss ss ss?}", "address", addr_text(&vip->address).text,
				  "interface", links_find_index(&net->links, vip->ifindex)->name,
				  "state", vip->role || vip->follows ? state : "silent", "other",
				  vip->role && vip->verdict.rival
					  ? mac_text(vip->verdict.rival_mac).text
					  : NULL));
	}
	return list;
}

json_t *view_ready(struct view *view)
{
	const struct readiness *readiness = &view->snapshot->applied->readiness;
	const struct model *model = view->snapshot->applied->model;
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
	const struct snapshot *snapshot = view->snapshot;
	json_t *services = view_services(view);

	if (!services)
		return NULL;

	return json_pack(
		"{sb so sb ss so so so so so so so so so so so so so}", "running", true, "announce",
		view_ready(view), "forwarding", applied_is_attached(snapshot->applied), "version",
		HALBACH_VERSION, "interfaces", interfaces_describe(snapshot->applied), "exits",
		json_deep_copy(snapshot->applied->egress), "offloads_off",
		json_deep_copy(snapshot->applied->offloads), "on_link",
		on_link_describe(&snapshot->applied->net), "recent", recent_describe(snapshot),
		"config", file_describe(snapshot), "flows", flows_describe(snapshot), "nat",
		nat_describe(snapshot), "clients", view_policies(snapshot), "sync",
		sync_describe(snapshot), "failover", failover_describe(snapshot), "warnings",
		warnings_describe(snapshot), "services", services);
}

#define REASON_NAME(constant, name, meaning) #name,

static json_t *counters_describe(const char *const *names, const __u64 *values, size_t count)
{
	json_t *object = json_object();

	for (size_t i = 0; i < count; i++)
		json_object_set_new(object, names[i], json_integer((json_int_t)values[i]));
	return object;
}

static json_t *checks_describe(const struct snapshot *snapshot)
{
	struct checker_counts counts = snapshot->checks;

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

	if (inspect_counters(view->snapshot->dataplane, &counters, view->err) ||
	    !(backends = view_backends(view)))
		return NULL;
	return json_pack("{so sI so so so so so}", "checks", checks_describe(view->snapshot),
			 "tables_swapped", (json_int_t)view->snapshot->tables_swapped, "drops",
			 counters_describe(drops, counters.drops, HB_DROP_COUNT), "events",
			 counters_describe(events, counters.events, HB_EVENT_COUNT), "flows",
			 flows_describe(view->snapshot), "nat", nat_describe(view->snapshot),
			 "backends", backends);
}

json_t *view_config(struct view *view)
{
	return config_write(&view->snapshot->applied->model->running);
}

json_t *view_overlay(struct view *view)
{
	return json_pack("{so}", "changes", overlay_lines(view->snapshot->applied->model));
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
