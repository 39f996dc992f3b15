// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/forecast.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "config/lineage.h"
#include "dataplane/ids/backends.h"
#include "reconcile/table_build.h"
#include "state/edit.h"

struct forecast {
	const struct applied_state *published;
	const struct applied_state *planned; /* it has no more than a model and a plan */
	const struct model *model;
	const struct plan *plan;
	struct flow_counts *counts;
	bool blocks_more;
	json_t *moves;
	json_t *breaks;
};

/* A service as it runs, and one that takes over ports from it. */
struct transfer {
	const struct applied_service *old;
	const struct service *config;
	const struct plan_service *planned;
	bool whole; /* it takes them all */
};

/* Takes over `reason`. An entry does not tell its port, so some counts are only bounds. */
static void breaks_add(const struct forecast *forecast, const char *service, uint64_t flows,
		       bool at_most, json_t *reason)
{
	if (flows)
		json_array_append_new(forecast->breaks,
				      json_pack("{ss? sI sb sO}", "service", service, "flows",
						(json_int_t)flows, "at_most", at_most, "reason",
						reason));
	json_decref(reason);
}

static void breaks_add_untracked(const struct forecast *forecast, const char *service,
				 json_t *reason)
{
	json_array_append_new(forecast->breaks,
			      json_pack("{ss sn sb so}", "service", service, "flows", "at_most",
					false, "reason", reason));
}

static uint64_t service_flows(const struct forecast *forecast,
			      const struct applied_service *service)
{
	uint64_t flows = 0;

	array_for_each(backend, &service->backends)
		flows += applied_backend_open_flows(backend, forecast->counts);
	return flows;
}

static bool service_shares_flows(const struct forecast *forecast,
				 const struct applied_service *service)
{
	array_for_each(backend, &service->backends)
		if (forecast->counts->shared[backend->planned->id])
			return true;
	return false;
}

static bool service_forgets_sooner(const struct service *service, const struct service *old)
{
	for (uint32_t protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
		if (old->protocols >> protocol & 1 &&
		    service->idle_ms[protocol] < old->idle_ms[protocol])
			return true;
	return false;
}

/* The HB_SERVICE_TRACK_* flags of the protocols that it serves. */
static uint32_t service_protocols(const struct service *service)
{
	return (service->protocols & 1U << PROTOCOL_TCP ? HB_SERVICE_TRACK_TCP : 0) |
	       (service->protocols & 1U << PROTOCOL_UDP ? HB_SERVICE_TRACK_UDP : 0);
}

/* Why the backend's flows would break, or null. `all` is cleared if only some would. */
static json_t *backend_break(const struct forecast *forecast, const struct transfer *transfer,
			     const struct applied_backend *old, bool *all)
{
	const struct backend_state *state =
		pool_find(model_pool(forecast->model, transfer->config->name), &old->key);
	const struct plan_backend *planned =
		backend_key_search(&transfer->planned->backends, key, &old->key);
	uint32_t lost = planned ? old->planned->keeps & ~planned->keeps : 0;
	uint32_t protocols = service_protocols(old->service);
	struct short_text name = backend_key_text(&old->key);

	lost = protocols & ((lost & HB_BACKEND_KEEPS_TCP ? HB_SERVICE_TRACK_TCP : 0) |
			    (lost & HB_BACKEND_KEEPS_UDP ? HB_SERVICE_TRACK_UDP : 0));
	if (!planned)
		return json_sprintf("backend %s is removed at once", name.text);
	if (old->planned->path.forward && !planned->path.forward)
		return json_sprintf("backend %s could no longer be reached", name.text);
	if (lost && transfer->config->single_primary) {
		*all = false;
		return json_sprintf("backend %s keeps its flows only if it is the primary",
				    name.text);
	}
	if (lost == protocols)
		return json_sprintf("backend %s would no longer keep its flows", name.text);
	if (state->removing && !old->state->removing)
		return json_sprintf("backend %s is removed, and keeps its flows only for "
				    "drain_timeout (%s)",
				    name.text,
				    duration_text(transfer->config->drain_timeout_ms).text);
	*all = false;
	return lost ? json_sprintf("backend %s would no longer keep its %s flows", name.text,
				   lost == HB_SERVICE_TRACK_TCP ? "TCP" : "UDP")
		    : NULL;
}

static bool access_may_refuse_more(const struct access *access, const struct access *old)
{
	return !access_is_open(access) && access_digest(access) != access_digest(old);
}

/* An entry does not tell its client either. */
static void admission_foresee(const struct forecast *forecast, const struct transfer *transfer)
{
	const struct model *before = forecast->published->model;
	const char *cause = NULL;

	if (forecast->blocks_more)
		cause = "is blocked";
	else if (access_may_refuse_more(&transfer->config->access,
					&transfer->old->config->access) ||
		 access_may_refuse_more(&forecast->model->running.access, &before->running.access))
		cause = "the new allow and deny refuse";
	if (cause)
		breaks_add(forecast, transfer->old->name, service_flows(forecast, transfer->old),
			   true,
			   json_sprintf("those of any client that %s would be dropped", cause));
}

static void transfer_foresee(const struct forecast *forecast, const struct transfer *transfer)
{
	const struct applied_service *old = transfer->old;
	uint32_t protocols = service_protocols(old->config) & service_protocols(transfer->config);
	uint32_t tracked = protocols & old->planned->head.flags;
	double moved = table_build_compare(&forecast->published->model->running, old->planned,
					   &forecast->model->running, transfer->planned);

	if (moved >= 0)
		json_array_append_new(forecast->moves,
				      json_pack("{ss ss sf}", "service", transfer->config->name,
						"from", old->name, "moved", moved));
	array_for_each(backend, &old->backends) {
		uint32_t flows = applied_backend_open_flows(backend, forecast->counts);
		bool all = transfer->whole && !forecast->counts->shared[backend->planned->id];
		json_t *reason = flows ? backend_break(forecast, transfer, backend, &all) : NULL;

		if (reason)
			breaks_add(forecast, old->name, flows, !all, reason);
	}
	admission_foresee(forecast, transfer);
	if (tracked & ~transfer->planned->head.flags)
		breaks_add(
			forecast, old->name, service_flows(forecast, old), true,
			json_string("tracking ends, so flows whose slots move or have moved lose "
				    "their backend"));
	else if (service_forgets_sooner(transfer->config, old->config))
		breaks_add(
			forecast, old->name, service_flows(forecast, old), true,
			json_string("silent flows are forgotten sooner, and lose their backend if "
				    "their slots move or have moved"));
	if (moved > 0 && protocols & ~tracked)
		breaks_add_untracked(
			forecast, old->name,
			json_sprintf("%.2f%% of those that it does not track would move",
				     100 * moved));
}

/* Whether flows that no count shows may be among those that pass from `old` to `service`. */
static bool service_passes_untracked(const struct service *old, const struct service *service)
{
	return old->tracking == TRACKING_OFF ||
	       (old->tracking == TRACKING_TCP &&
		old->protocols & service->protocols & 1U << PROTOCOL_UDP);
}

static void nat_switch_foresee(const struct forecast *forecast, const struct transfer *transfer)
{
	const struct applied_service *old = transfer->old;
	json_t *reason =
		json_sprintf("forward changes from %s to %s", forward_names[old->config->forward],
			     forward_names[transfer->config->forward]);

	if (service_passes_untracked(old->config, transfer->config))
		breaks_add_untracked(forecast, old->name, reason);
	else
		breaks_add(forecast, old->name, service_flows(forecast, old),
			   !transfer->whole || service_shares_flows(forecast, old), reason);
}

static void service_foresee(const struct forecast *forecast, const struct applied_service *old,
			    struct lineage successors)
{
	uint64_t kept = 0;

	array_for_each(descent, &successors) {
		struct transfer transfer = {
			old, config_find(&forecast->model->running, descent->to),
			array_search(&forecast->plan->services, descent->to, text_order),
			descent->ports == descent->ports_before
		};

		kept += descent->ports;
		if (descent->ports && services_differ_in_nat(old->config, transfer.config))
			nat_switch_foresee(forecast, &transfer);
		else if (descent->ports)
			transfer_foresee(forecast, &transfer);
	}
	if (!kept)
		breaks_add(forecast, old->name, service_flows(forecast, old),
			   service_shares_flows(forecast, old),
			   json_string("no service would have its VIPs and ports"));
	else if (kept < successors.items->ports_before)
		breaks_add(
			forecast, old->name, service_flows(forecast, old), true,
			json_string("no service would have some of its VIPs, protocols or ports"));
}

static void interfaces_foresee(const struct forecast *forecast)
{
	const struct applied_state *published = forecast->published;
	uint64_t flows = 0;

	array_for_each(service, &published->services)
		flows += service_flows(forecast, service);
	array_for_each(interface, &published->interfaces) {
		bool stays = interface->state != INTERFACE_ATTACHED;

		array_for_each(name, &forecast->model->running.interfaces)
			stays |= !strcmp(name->text, interface->name);
		if (!stays)
			breaks_add(
				forecast, NULL, flows, true,
				json_sprintf("those that arrive on %s would no longer be balanced",
					     interface->name));
	}
}

void forecast_assume_health(struct model *model)
{
	array_for_each(service, &model->running.services) {
		array_for_each(backend, &model_pool(model, service->name)->backends) {
			if (backend->health != HEALTH_STARTING)
				continue;
			model_set_health(model, service, backend, HEALTH_UP);
			backend->ramp = RAMP_STEPS;
		}
	}
}

struct forecast *forecast_begin(struct dataplane *dataplane, const struct applied_state *published,
				const struct applied_state *planned, struct error *err)
{
	struct flow_counts *counts = mem_alloc(1, sizeof(*counts));
	struct forecast *forecast;

	if (dataplane_sweep(dataplane, counts, err)) {
		free(counts);
		return NULL;
	}
	forecast = mem_alloc(1, sizeof(*forecast));
	*forecast = (struct forecast){ shared_hold(published), shared_hold(planned), planned->model,
				       &planned->plan, .counts = counts };
	return forecast;
}

json_t *forecast_finish(struct forecast *forecast)
{
	const struct applied_state *published = forecast->published;
	struct lineage lineage =
		lineage_find(&published->model->running, &forecast->model->running);
	const struct blocks *added =
		blocks_lacked_by(forecast->model->blocks, published->model->blocks);
	json_t *result;

	forecast->blocks_more = added->active;
	shared_release(added);
	forecast->moves = json_array();
	forecast->breaks = json_array();
	array_for_each(service, &published->services)
		service_foresee(forecast, service, lineage_from(&lineage, service->name));
	interfaces_foresee(forecast);
	result = json_pack("{so so}", "moves", forecast->moves, "breaks", forecast->breaks);
	free(lineage.items);
	free(forecast->counts);
	shared_release(forecast->planned);
	shared_release(published);
	free(forecast);
	return result;
}

/*
 * The open flows of each service of `config`, or null. The maps tell whose they are, since at start
 * nothing has been published.
 */
static uint64_t *services_count_flows(struct dataplane *dataplane, const struct config *config,
				      struct error *err)
{
	const struct program *program = dataplane->program;
	struct flow_counts *counts = mem_alloc(1, sizeof(*counts));
	uint64_t *flows = dataplane_sweep(dataplane, counts, err)
				  ? NULL
				  : mem_alloc(config->services.count, sizeof(*flows));

	for (uint32_t id = 1; flows && id < HB_BACKEND_IDS; id++) {
		const struct service *service;

		if (!counts->open[id] || program->globals->backend_info[id].former ||
		    !(program->globals->backends[id].word &
		      (HB_BACKEND_KEEPS_TCP | HB_BACKEND_KEEPS_UDP)))
			continue;
		service = config_find(config, program->services[backend_service(program, id)].name);
		if (service)
			flows[service - config->services.items] += counts->open[id];
	}
	free(counts);
	return flows;
}

static int nat_switch_refuse(const struct service *old, const struct service *service,
			     uint64_t flows, struct error *err)
{
	bool untracked = service_passes_untracked(old, service);
	char successor[SERVICE_NAME_SIZE + 16] = "";
	struct short_text has = { "may have flows that it does not track" };

	if (!flows && !untracked)
		return 0;
	if (strcmp(old->name, service->name) != 0)
		snprintf(successor, sizeof(successor), " in service \"%s\"", service->name);
	if (flows)
		snprintf(has.text, sizeof(has.text), "has %" PRIu64 " open flow%s", flows,
			 flows == 1 ? "" : "s");
	return error_set(err,
			 "service \"%s\" %s, and flows cannot pass from forward: %s to forward: "
			 "%s%s; %s" FORCE_REMEDY,
			 old->name, has.text, forward_names[old->forward],
			 forward_names[service->forward], successor,
			 untracked ? "" : "drain its backends first, or ");
}

int forecast_refuse_nat_switch(struct dataplane *dataplane, const struct config *before,
			       const struct config *after, struct error *err)
{
	struct lineage lineage = { 0 };
	uint64_t *flows = NULL;
	int result = 0;

	/* Without a program, as after a reboot, no flow is open. */
	if (dataplane->program && (config_uses_nat(before) || config_uses_nat(after)))
		lineage = lineage_find(before, after);
	array_for_each(descent, &lineage) {
		const struct service *old = config_find(before, descent->from);
		const struct service *service = config_find(after, descent->to);

		if (result || !descent->ports || !services_differ_in_nat(old, service))
			continue;
		flows = flows ?: services_count_flows(dataplane, before, err);
		result = flows ? nat_switch_refuse(old, service,
						   flows[old - before->services.items], err)
			       : -1;
	}
	free(flows);
	free(lineage.items);
	return result;
}
