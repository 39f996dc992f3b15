// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/reconcile.h"

#include <stdlib.h>

#include "api/metrics_server.h"
#include "dataplane/inspect.h"
#include "net/multicast.h"
#include "net/neighbours.h"
#include "reconcile/announce.h"
#include "reconcile/planner.h"
#include "reconcile/table_build.h"
#include "reconcile/vip_conflict.h"

struct recollection {
	struct model *model;
	struct hearsays *hearsays;
};

static void member_recall(void *context, const char *service, const struct hb_member *member)
{
	const struct hb_path *path = &member->path[member->word & HB_MEMBER_PATH];
	const struct recollection *into = context;

	model_recall(into->model, service, &member->address, member->health, member->since);
	if (path->flags & HB_PATH_HEARSAY)
		hearsays_note(into->hearsays,
			      (struct hearsay){ member->address,
						.mtu = path->mtu + hb_path_overhead(path) });
}

int reconciler_open(struct reconciler *reconciler, struct store *store, struct model *model,
		    const struct model *previous, struct hearsays *hearsays, struct error *err)
{
	struct links links = { 0 };
	uint32_t running;

	*reconciler = (struct reconciler){ .store = store };
	if (!interfaces_open(&reconciler->interfaces, err) &&
	    (reconciler->netlink = netlink_open(err)) &&
	    !links_read(reconciler->netlink, &links, err) &&
	    !interfaces_adopt(&reconciler->interfaces, &model->running,
			      previous ? &previous->running : NULL, &links, &running, err))
		reconciler->dataplane = dataplane_open(running, err);
	exits_adopt(&reconciler->exits, &links, &reconciler->interfaces.claims);
	free(links.items);
	if (!reconciler->dataplane)
		return -1;
	inspect_members(reconciler->dataplane, member_recall,
			&(struct recollection){ model, hearsays });
	return model_settle(model, err);
}

void reconciler_close(struct reconciler *reconciler)
{
	if (!reconciler->store)
		return;
	hooks_close(&reconciler->hooks, reconciler->netlink);
	dataplane_close(reconciler->dataplane);
	free(reconciler->exits.items);
	interfaces_close(&reconciler->interfaces);
	netlink_close(reconciler->netlink);
	*reconciler = (struct reconciler){ 0 };
}

static void report_join_groups(struct report *report, struct reconciler *reconciler,
			       const struct interface *interface, bool serving)
{
	const struct link *link = links_find(&report->survey.links, interface->name);
	ARRAY(struct hb_addr) vips = { 0 };
	struct error err;

	if (!link)
		return;
	array_for_each(vip, &report->plan.vips)
		if (serving && vip->link && vip->address.family == HB_IPV6 &&
		    hops_find(&report->survey.on_link, &vip->address)->ifindex == link->ifindex)
			*array_push(&vips) = vip->address;
	if (groups_join(reconciler->netlink, &report->survey.addresses, link->ifindex, vips.items,
			vips.count, &err))
		report_add_problem(
			report, true,
			mem_format("%s: neighbour solicitations for VIPs may not arrive: %s",
				   interface->name, err.text));
	free(vips.items);
}

/* Once the program is off every interface, nothing of Halbach's stays on the host. */
static void pass_tend_links(struct pass *pass)
{
	struct report *report = pass->report;
	struct error err;

	array_for_each(interface, &report->interfaces)
		report->checking |= interface->state == INTERFACE_ATTACHED;
	report->exits = exits_close_unused(&pass->reconciler->exits, &report->survey,
					   &pass->model->running, report->checking);
	if (hooks_sync(&pass->reconciler->hooks, pass->reconciler->netlink, pass->model,
		       &report->survey, report->checking, &err)) {
		report->checking = false;
		report_add_problem(report, true,
				   mem_format("health checks are suspended: %s", err.text));
	}
}

static void pass_finish_report(struct pass *pass)
{
	struct report *report = pass->report;

	report->interfaces = pass->reconciler->interfaces.list;
	array_unshare(&report->interfaces);
	for (size_t i = 0; pass->published && i < pass->published->interfaces.count; i++)
		if (!array_search(&report->interfaces, pass->published->interfaces.items[i].name,
				  text_order))
			report_join_groups(report, pass->reconciler,
					   &pass->published->interfaces.items[i], false);
	array_for_each(interface, &report->interfaces)
		report_join_groups(report, pass->reconciler, interface,
				   interface->state == INTERFACE_ATTACHED);
	pass_tend_links(pass);
	announce_sync(pass);
	report_find_problems(report, &pass->model->running);
	if (dataplane_defers_resize(pass->reconciler->dataplane, &report->plan))
		report_add_problem(report, true,
				   mem_format("flows: %u takes effect once the last flows have "
					      "left the table of two sizes ago",
					      report->plan.flows));
}

static const struct config *pass_previous_config(const struct pass *pass)
{
	return pass->previous ? &pass->previous->running : NULL;
}

static int pass_plan(struct pass *pass)
{
	static const struct survey nothing;
	const struct config *previous = pass_previous_config(pass);
	const struct config *config = &pass->model->running;
	struct survey *survey = &pass->report->survey;

	if (survey_take(survey, pass->reconciler->netlink, pass->model,
			pass->published ? &pass->published->survey : &nothing, pass->same_routes,
			&pass->err) ||
	    interfaces_check(&pass->reconciler->interfaces, config, previous, &survey->links,
			     &pass->err))
		return -1;
	array_for_each(service, &config->services) {
		const struct service *earlier =
			previous ? config_find(previous, service->name) : NULL;

		if (survey_check_vips(survey, config, service, earlier, &pass->err) ||
		    service_check_ca_file(service, earlier, &pass->err))
			return -1;
	}
	/* At start, forwarding comes first: a port that is taken is only reported. */
	if (pass->published &&
	    exporter_check(config->metrics.items, previous->metrics.items, &pass->err))
		return -1;
	survey->hearsays = pass->hearsays;
	array_unshare(&survey->hearsays);
	if (!pass->dry_run && interfaces_are_wanted(&pass->reconciler->interfaces))
		exits_open(&pass->reconciler->exits, survey, config);
	plan_make(&pass->report->plan, pass->model, survey);
	return 0;
}

static int pass_build(struct pass *pass)
{
	struct reconciler *reconciler = pass->reconciler;
	struct report *report = pass->report;

	return dataplane_begin(reconciler->dataplane, &report->plan, &pass->err)
		       ?: rebuild_stage(reconciler->dataplane, &pass->model->running, &report->plan,
					pass->published && !reconciler->in_doubt
						? &pass->published->plan
						: NULL,
					&pass->err);
}

static int pass_commit(struct pass *pass)
{
	struct reconciler *reconciler = pass->reconciler;
	struct dataplane *dataplane = reconciler->dataplane;
	struct report *report = pass->report;

	reconciler->in_doubt = true;
	pass->swapped = dataplane->staging.installs.count;
	pass->swap_failed = dataplane_commit(dataplane, &report->plan, &pass->err);
	if (pass->swap_failed ||
	    interfaces_sync(&reconciler->interfaces, &pass->model->running,
			    pass_previous_config(pass), &report->survey.links, dataplane->program,
			    &pass->err) ||
	    dataplane_retire(dataplane, &report->plan, &pass->err))
		return -1;
	reconciler->in_doubt = false;
	if (pass->detach)
		announce_take_leave(pass);
	if (pass->detach &&
	    interfaces_detach(&reconciler->interfaces, &report->survey.links, &pass->err))
		return -1;
	pass_finish_report(pass);
	return 0;
}

static int pass_store_and_commit(struct pass *pass)
{
	struct store *store = pass->reconciler->store;

	if (!pass->store)
		return pass_commit(pass);
	if (store_save(store, pass->model, &pass->err) || pass_commit(pass)) {
		store_undo(store);
		return -1;
	}
	store_confirm(store);
	return 0;
}

static int pass_publish(struct pass *pass)
{
	pass->swap_failed = pass_build(pass);
	return pass->swap_failed ? -1 : pass_store_and_commit(pass);
}

static void pass_try(struct pass *pass)
{
	struct reconciler *reconciler = pass->reconciler;

	pass->report = mem_alloc(1, sizeof(*pass->report));
	pass->report->problems = json_object();
	pass->result = pass_plan(pass);
	if (!pass->result && pass->dry_run)
		pass->moves = rebuild_compare(&pass->previous->running, &pass->published->plan,
					      &pass->model->running, &pass->report->plan);
	else if (!pass->result)
		pass->result = pass_publish(pass);
	dataplane_abandon(reconciler->dataplane);
	if (pass->result || pass->dry_run) {
		report_free(pass->report);
		pass->report = NULL;
	}
}

static void pass_confirm_neighbours(const struct pass *pass)
{
	const struct survey *survey = &pass->published->survey;
	size_t round = pass->reconciler->confirmations++;
	struct netlink *netlink = pass->reconciler->netlink;
	struct error ignored;

	neighbours_confirm(netlink, &survey->backends, round, &ignored);
	if (survey->ways.count)
		neighbours_confirm(netlink, &survey->ways, round, &ignored);
	if (pass->previous->running.answer_arp == ARP_AUTO)
		rivals_ask(survey, netlink, round);
}

void pass_run(struct pass *pass)
{
	struct reconciler *reconciler = pass->reconciler;

	if (pass->confirm_neighbours)
		pass_confirm_neighbours(pass);
	pass_try(pass);
	if (pass->result && reconciler->in_doubt && pass->published &&
	    pass->model != pass->previous) {
		struct pass back = { .reconciler = reconciler,
				     .model = pass->previous,
				     .previous = pass->previous,
				     .published = pass->published,
				     .hearsays = pass->hearsays };

		pass_try(&back);
		pass->report = back.report;
	}
	free(pass->hearsays.items);
}
