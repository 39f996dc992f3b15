// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/reconcile.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "config/service_check.h"
#include "dataplane/inspect.h"
#include "dataplane/nat/sources.h"
#include "dataplane/sizing.h"
#include "net/neighbours.h"
#include "reconcile/commit.h"
#include "reconcile/forecast.h"
#include "reconcile/nat/port_reservation.h"
#include "reconcile/planner.h"
#include "reconcile/sync_setup.h"
#include "reconcile/table_build.h"
#include "reconcile/vip/vip_leader.h"
#include "reconcile/vip/vip_survey.h"
#include "util/host_memory.h"

/* Less is not worth a look at the host's memory. */
#define SMALL_CHANGE_BYTES (8 << 20)
/* A change must leave a quarter of what it takes, up to this, for the rest of the host. */
#define SPARE_BYTES_MAX (64 << 20)

static void source_keep(void *context, const struct hb_addr *address)
{
	struct pass *pass = context;

	if (nat_source_is_named(pass->reconciler->dataplane->program, address))
		array_intern(&pass->applied->net.lacked_sources, address);
}

static bool source_is_anothers(const struct net_snapshot *net, const struct hb_addr *source)
{
	const struct vip_link *link = addr_search(&net->vip_links, address, source);

	return link && link->verdict.rival && !link->verdict.answers;
}

/* Replies must find an address that has left `nat.source`, for as long as sessions send from it. */
static void pass_keep_sources(struct pass *pass)
{
	if (!pass->published)
		inspect_answered_vips(pass->reconciler->dataplane, source_keep, pass);
	else
		array_for_each(source, &pass->published->net.lacked_sources)
			if (!source_is_anothers(&pass->published->net, source))
				source_keep(pass, source);
}

static int pass_check(struct pass *pass)
{
	static const struct net_snapshot nothing;
	const struct config *previous = pass_previous_config(pass);
	const struct config *config = &pass->model->running;
	const struct net_snapshot *before = pass->published ? &pass->published->net : &nothing;
	struct netlink *netlink = pass->reconciler->netlink;
	struct net_snapshot *net = &pass->applied->net;

	pass_keep_sources(pass);
	if (net_snapshot_take(net, netlink, pass->model, before, pass->same_routes, &pass->err) ||
	    interfaces_check(&pass->reconciler->interfaces, config, previous, &net->links,
			     &pass->err) ||
	    sync_setup_make(pass))
		return -1;
	array_for_each(service, &config->services) {
		const struct service *earlier =
			previous ? config_find(previous, service->name) : NULL;

		if (net_snapshot_check_vips(net, config, service, earlier, &pass->err) ||
		    check_validate_ca_file(service, earlier, &pass->err))
			return -1;
	}
	net->pmtus = pass->pmtus;
	array_unshare(&net->pmtus);
	return pass->check ? pass->check(config, previous, &pass->err) : 0;
}

static int pass_check_flows(struct pass *pass)
{
	if (!pass->has_changes || pass->force || !pass->previous)
		return 0;
	return forecast_refuse_nat_switch(pass->reconciler->dataplane, &pass->previous->running,
					  &pass->model->running, &pass->err);
}

/* The kernel would rather kill the daemon than refuse it a map. */
static int pass_check_memory(struct pass *pass)
{
	const struct program *program = pass->reconciler->dataplane->program;
	const struct plan *published = pass->published ? &pass->published->plan : NULL;
	const struct plan *plan = &pass->applied->plan;
	uint64_t flows =
		published && published->flows == plan->flows && published->sync == plan->sync
			? 0
			: sizing_flow_bytes(program, plan);
	/* A program that has been taken over has its tables. */
	uint64_t tables = published || !program ? table_build_bytes(plan, published) : 0;
	const struct {
		uint64_t bytes;
		const char *what;
		const char *setting;
	} parts[] = {
		{ tables, "the new tables", "table_size, or change fewer services at once" },
		{ sizing_session_bytes(program, plan), "nat.sessions: the sessions",
		  "nat.sessions" },
		{ flows, "flows: the flow table", "flows" },
		{ sizing_policy_bytes(program, plan, HB_TABLE_CLIENTS),
		  "persist_clients: their table", "persist_clients" },
		{ sizing_policy_bytes(program, plan, HB_TABLE_QUIC_IDS), "quic_ids: their table",
		  "quic_ids" },
		{ published || !program ? filters_bytes(plan, published) : 0,
		  "allow and deny: their filters", "the number of prefixes" },
	};
	uint64_t wanted = 0;
	uint64_t available;
	size_t most = 0;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		wanted += parts[i].bytes;
		most = parts[i].bytes > parts[most].bytes ? i : most;
	}
	if (!pass->has_changes || wanted < SMALL_CHANGE_BYTES)
		return 0;
	wanted += published ? MIN(wanted / 4, SPARE_BYTES_MAX) : 0;
	available = host_memory_available();
	if (wanted <= available)
		return 0;
	return error_set(&pass->err,
			 "%s would take %" PRIu64 " MiB, and the daemon may have only %" PRIu64
			 " MiB more memory; lower %s",
			 parts[most].what, wanted >> 20, available >> 20, parts[most].setting);
}

static bool pass_changes_attachment(const struct pass *pass)
{
	const struct program *program = pass->reconciler->dataplane->program;
	const struct config *previous = pass_previous_config(pass);
	const struct config *config = &pass->model->running;

	return previous && program && program->has_service_map &&
	       (previous->xdp_mode != config->xdp_mode ||
		previous->xdp_shared != config->xdp_shared ||
		!array_equal(&previous->interfaces, &config->interfaces));
}

/* Only trying tells whether a driver takes the program. This one forwards as before. */
static int pass_try_interfaces(struct pass *pass)
{
	struct reconciler *reconciler = pass->reconciler;

	if (!pass_changes_attachment(pass))
		return 0;
	return interfaces_attach(&reconciler->interfaces, &pass->model->running,
				 pass_previous_config(pass), &pass->applied->net.links,
				 reconciler->dataplane->program, &pass->err);
}

static void pass_plan_again(struct pass *pass)
{
	planner_free(&pass->applied->plan);
	planner_make(&pass->applied->plan, pass->model, &pass->applied->net);
}

/* Whether a device can send is known only once it has been asked, which a dry run does not do. */
static int pass_open_links(struct pass *pass)
{
	struct reconciler *reconciler = pass->reconciler;
	struct applied_state *applied = pass->applied;

	pass->began = true;
	if (pass_try_interfaces(pass))
		return -1;
	if (interfaces_are_wanted(&reconciler->interfaces))
		egress_open(&reconciler->egress, &applied->net, &pass->model->running,
			    &applied->plan);
	if (applied->net.dead_ends.count)
		pass_plan_again(pass);
	return 0;
}

static void vip_recall(void *vips, const struct hb_addr *address)
{
	array_for_each(vip, (struct vip_links *)vips)
		vip->verdict.answers |= addr_equal(&vip->address, address);
}

/* Until the peers' flows are here, `announce.arp: on` answers only where nobody else does. */
static void pass_hold_firm_vips(const struct pass *pass)
{
	array_for_each(vip, &pass->applied->net.vip_links) {
		const struct vip_link *before =
			pass->published ? addr_search(&pass->published->net.vip_links, address,
						      &vip->address)
					: NULL;

		if (vip->role == VIP_ROLE_FIRM && !vip->verdict.answers &&
		    !(before && before->role == VIP_ROLE_FIRM))
			vip->role = VIP_ROLE_CANDIDATE;
	}
}

static int pass_follow_leader(struct pass *pass)
{
	const struct net_snapshot *net = &pass->applied->net;
	struct vip_link *leader = vip_leader_find(net);

	if (!leader)
		return 0;
	vip_leader_brief(leader, net, &pass->model->running);
	if (vip_guard_decide(pass->reconciler->vip_guard, &(struct vip_links){ leader, 1 },
			     &pass->err))
		return -1;
	if (vip_leader_is_elsewhere(leader))
		vip_leader_hold_followers(net, &pass->model->running, leader);
	return 0;
}

static int pass_plan_answers(struct pass *pass)
{
	const struct reconciler *reconciler = pass->reconciler;
	struct net_snapshot *net = &pass->applied->net;

	vip_survey(net, pass->model, &pass->applied->plan, &reconciler->interfaces.list,
		   pass->detach);
	if (!pass->published && net->vip_links.count)
		inspect_answered_vips(reconciler->dataplane, vip_recall, &net->vip_links);
	if (net->fetching)
		pass_hold_firm_vips(pass);
	if (pass_follow_leader(pass) ||
	    vip_guard_decide(reconciler->vip_guard, &net->vip_links, &pass->err))
		return -1;
	planner_add_answers(&pass->applied->plan, net);
	return 0;
}

static int pass_build(struct pass *pass)
{
	struct reconciler *reconciler = pass->reconciler;
	struct plan *plan = &pass->applied->plan;
	const struct plan *published =
		pass->published && !reconciler->in_doubt ? &pass->published->plan : NULL;

	pass->swap_failed = dataplane_begin(reconciler->dataplane, plan, &pass->err) ||
			    table_build_plan(reconciler->dataplane, &pass->model->running, plan,
					     published, &pass->err);
	return pass->swap_failed ? -1 : 0;
}

static int pass_store_and_commit(struct pass *pass)
{
	struct store *store = pass->reconciler->store;

	if (!pass->store)
		return commit_run(pass);
	if (store_save(store, pass->model, &pass->err) || commit_run(pass)) {
		store_undo(store);
		return -1;
	}
	store_confirm(store);
	pass->reconciler->store_error = (struct error){ "" };
	return 0;
}

/* Unlike one that is missing or blocked, a detached interface is not about to forward again. */
static bool pass_ends_detached(const struct pass *pass)
{
	const struct interfaces *interfaces = &pass->reconciler->interfaces;

	array_for_each(interface, &interfaces->list)
		if (interface->state == INTERFACE_DETACHED && !interfaces_are_wanted(interfaces))
			return true;
	return pass->detach;
}

static int pass_apply(struct pass *pass, struct port_reservation *ports)
{
	struct reconciler *reconciler = pass->reconciler;

	if (pass_open_links(pass))
		return -1;
	if (!port_reservation_make(ports, pass->applied, reconciler->dataplane->program,
				   !pass_ends_detached(pass)))
		pass_plan_again(pass);
	if (pass_plan_answers(pass) || pass_build(pass) || pass_store_and_commit(pass)) {
		port_reservation_undo(ports, reconciler->dataplane->program);
		return -1;
	}
	port_reservation_confirm(ports, reconciler->dataplane->program);
	return 0;
}

static int pass_go(struct pass *pass)
{
	struct port_reservation ports = { .is_open = false };

	if (pass_check(pass) || pass_check_flows(pass) ||
	    port_reservation_open(&ports, pass->applied, pass->reconciler->dataplane->program,
				  &pass->err))
		return -1;
	if (pass->dry_run)
		forecast_assume_health(pass->model);
	planner_make(&pass->applied->plan, pass->model, &pass->applied->net);
	if (pass_check_memory(pass))
		return -1;
	if (pass->dry_run) {
		if (dataplane_try_ids(pass->reconciler->dataplane, &pass->applied->plan,
				      &pass->err))
			return -1;
		pass->forecast = forecast_begin(pass->reconciler->dataplane, pass->published,
						pass->applied, &pass->err);
		return pass->forecast ? 0 : -1;
	}
	return pass_apply(pass, &ports);
}

static void pass_try(struct pass *pass)
{
	struct reconciler *reconciler = pass->reconciler;

	pass->applied = applied_new(pass->model);
	pass->result = pass_go(pass);
	dataplane_abandon(reconciler->dataplane);
	if (pass->result && pass->began && pass_changes_attachment(pass))
		interfaces_put_back(&reconciler->interfaces, pass_previous_config(pass),
				    pass->published ? &pass->published->interfaces : NULL,
				    &pass->applied->net.links, reconciler->dataplane->program);
	shared_release(pass->applied);
	pass->applied = NULL;
}

/* Runs the published model again, which takes away whatever the failed pass has left. */
static void pass_go_back(const struct pass *failed)
{
	const struct applied_state *published = reconciler_published(failed->reconciler);
	struct pass back = { .reconciler = failed->reconciler,
			     .model = model_copy(published->model),
			     .previous = published->model,
			     .published = published,
			     .pmtus = failed->pmtus,
			     .sync = failed->sync };

	pass_try(&back);
	json_decref(back.offloads);
	json_decref(back.problems);
	shared_release(back.model);
	shared_release(published);
}

static void pass_confirm_neighbours(const struct pass *pass)
{
	const struct net_snapshot *net = &pass->published->net;
	size_t round = pass->reconciler->confirmations++;
	struct netlink *netlink = pass->reconciler->netlink;
	struct error ignored;

	neighbours_confirm(netlink, &net->backends, round, &ignored);
	neighbours_confirm(netlink, &net->gateways, round, &ignored);
	routers_confirm(&pass->reconciler->routers, netlink, round);
	neighbours_confirm(netlink, &net->multipath, round, &ignored);
}

void reconcile_run(struct pass *pass)
{
	struct reconciler *reconciler = pass->reconciler;

	if (pass->resync) {
		pass_confirm_neighbours(pass);
		if (!store_refresh(reconciler->store, pass->previous, &reconciler->store_error))
			reconciler->store_error = (struct error){ "" };
	}
	pass_try(pass);
	if (pass->result && pass->began && pass->published && pass->has_changes)
		pass_go_back(pass);
}
