// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/reconcile.h"

#include <stdlib.h>

#include "config/service_check.h"
#include "dataplane/inspect.h"
#include "net/multicast.h"
#include "net/neighbours.h"
#include "reconcile/announce.h"
#include "reconcile/planner.h"
#include "reconcile/table_build.h"
#include "reconcile/vip_survey.h"
#include "util/clock.h"

/* For a standby to take the VIPs, and tell the neighbours. */
#define HANDOVER_MS 1000

/* Where what the last daemon left in the maps goes. */
struct recollection {
	struct model *model;
	struct pmtus *pmtus;
};

static void backend_recall(void *context, const char *service,
			   const struct hb_backend_info *backend, const struct hb_path *path)
{
	const struct recollection *into = context;

	model_recall(into->model, service, &backend->key, backend->health, backend->since);
	if (path->flags & HB_PATH_LEARNT_MTU)
		pmtus_note(into->pmtus, (struct pmtu){ backend->key.address,
						       .mtu = path->mtu + hb_path_overhead(path) });
}

int reconciler_open(struct reconciler *reconciler, struct store *store, struct model *model,
		    const struct model *previous, struct pmtus *pmtus, struct error *err)
{
	struct links links = { 0 };
	uint32_t running;

	*reconciler = (struct reconciler){ .store = store };
	if (!interfaces_open(&reconciler->interfaces, err) &&
	    (reconciler->netlink = netlink_open(err)) &&
	    (reconciler->vip_guard = vip_guard_open(err)) &&
	    !links_read(reconciler->netlink, &links, err) &&
	    !interfaces_adopt(&reconciler->interfaces, &model->running,
			      previous ? &previous->running : NULL, &links, &running, err))
		reconciler->dataplane = dataplane_open(running, err);
	egress_adopt(&reconciler->egress, &links, &reconciler->interfaces.locks);
	free(links.items);
	if (!reconciler->dataplane)
		return -1;
	inspect_backends(reconciler->dataplane, backend_recall,
			 &(struct recollection){ model, pmtus });
	return model_settle(model, err);
}

/* As after a start that has failed: no later daemon could find the notes. */
static void reconciler_restore_offloads(const struct reconciler *reconciler)
{
	struct links links = { 0 };
	struct error ignored;
	bool attached;

	if (!reconciler->dataplane || !reconciler->dataplane->program ||
	    !reconciler->interfaces.list.count)
		return;
	attached = links_read(reconciler->netlink, &links, &ignored);
	array_for_each(interface, &reconciler->interfaces.list) {
		const struct link *link = links_find_index(&links, interface->ifindex);

		attached |= link && link->xdp_program;
	}
	if (!attached)
		device_offloads_restore(reconciler->dataplane->program, &links, NULL, NULL);
	free(links.items);
}

void reconciler_close(struct reconciler *reconciler)
{
	if (!reconciler->store)
		return;
	vip_guard_close(reconciler->vip_guard);
	reconciler_restore_offloads(reconciler);
	probe_attach_close(&reconciler->probe_links, reconciler->netlink);
	dataplane_close(reconciler->dataplane);
	free(reconciler->egress.items);
	interfaces_close(&reconciler->interfaces);
	netlink_close(reconciler->netlink);
	*reconciler = (struct reconciler){ 0 };
}

static void applied_join_groups(struct applied_state *applied, struct reconciler *reconciler,
				const struct interface *interface, bool serving)
{
	const struct link *link = links_find(&applied->net.links, interface->name);
	ARRAY(struct hb_addr) vips = { 0 };
	struct error err;

	if (!link)
		return;
	array_for_each(vip, &applied->net.vip_links)
		if (serving && vip_link_is_answered(vip) && vip->address.family == HB_IPV6 &&
		    vip->ifindex == link->ifindex)
			*array_push(&vips) = vip->address;
	if (multicast_join(reconciler->netlink, &applied->net.addresses, link->ifindex, vips.items,
			   vips.count, &err))
		applied_add_problem(
			applied, true,
			mem_format("%s: neighbour solicitations for VIPs may not arrive: %s",
				   interface->name, err.text));
	free(vips.items);
}

static const struct config *pass_previous_config(const struct pass *pass)
{
	return pass->previous ? &pass->previous->running : NULL;
}

/* Once the program is off every interface, nothing of Halbach's stays on the host. */
static void pass_tend_links(struct pass *pass)
{
	const struct config *config = &pass->model->running;
	struct reconciler *reconciler = pass->reconciler;
	struct applied_state *applied = pass->applied;
	bool attached = applied_is_attached(applied);
	struct error err;

	applied->egress = egress_close_unused(&reconciler->egress, &applied->net, config, attached);
	if (!attached)
		probe_plan_free(&pass->probes);
	if (probe_attach_sync(&reconciler->probe_links, reconciler->netlink, &pass->probes, config,
			      &applied->net, &err)) {
		/* Without its filters a check would miss the VIP, so health stands as it is. */
		probe_plan_free(&pass->probes);
		applied_add_problem(applied, true,
				    mem_format("health checks are suspended: %s", err.text));
	}
	pass->probe_prog = reconciler->probe_links.probe_prog;
}

static void pass_tend_offloads(struct pass *pass)
{
	const struct reconciler *reconciler = pass->reconciler;
	struct device_offloads_list stuck;

	pass->offloads = json_array();
	stuck = interfaces_sync_offloads(&reconciler->interfaces, &pass->applied->net.links,
					 reconciler->dataplane->program, pass->offloads);
	applied_note_offloads(pass->applied, reconciler->dataplane->program, &stuck);
	free(stuck.items);
}

static void pass_finish_applied(struct pass *pass)
{
	struct applied_state *applied = pass->applied;

	applied->services = applied_services_join(pass->model, &applied->plan, &applied->net);
	pass->probes = probe_plan_make(&applied->services, &pass->model->running, &applied->net);
	applied->interfaces = pass->reconciler->interfaces.list;
	array_unshare(&applied->interfaces);
	for (size_t i = 0; pass->published && i < pass->published->interfaces.count; i++)
		if (!array_search(&applied->interfaces, pass->published->interfaces.items[i].name,
				  text_order))
			applied_join_groups(applied, pass->reconciler,
					    &pass->published->interfaces.items[i], false);
	array_for_each(interface, &applied->interfaces)
		applied_join_groups(applied, pass->reconciler, interface,
				    interface->state == INTERFACE_ATTACHED);
	pass_tend_offloads(pass);
	pass_tend_links(pass);
	announce_sync(pass->reconciler->netlink, applied, pass_previous_config(pass),
		      pass->published);
	applied_find_problems(applied);
	if (dataplane_defers_resize(pass->reconciler->dataplane, &applied->plan))
		applied_add_problem(applied, true,
				    mem_format("flows: %u takes effect once the last flows have "
					       "left the table of two sizes ago",
					       applied->plan.flows));
}

static void vip_recall(void *vips, const struct hb_addr *address)
{
	array_for_each(vip, (struct vip_links *)vips)
		vip->verdict.answers |= addr_equal(&vip->address, address);
}

static int pass_plan_answers(struct pass *pass)
{
	const struct reconciler *reconciler = pass->reconciler;
	struct net_snapshot *net = &pass->applied->net;

	vip_survey(net, pass->model, &pass->applied->plan, &reconciler->interfaces.list,
		   pass->detach);
	if (!pass->published && net->vip_links.count)
		inspect_answered_vips(reconciler->dataplane, vip_recall, &net->vip_links);
	if (pass->dry_run)
		vip_guard_read(reconciler->vip_guard, &net->vip_links);
	else if (vip_guard_decide(reconciler->vip_guard, &net->vip_links, &pass->err))
		return -1;
	planner_add_answers(&pass->applied->plan, net);
	return 0;
}

static int pass_plan(struct pass *pass)
{
	static const struct net_snapshot nothing;
	const struct config *previous = pass_previous_config(pass);
	const struct config *config = &pass->model->running;
	const struct net_snapshot *before = pass->published ? &pass->published->net : &nothing;
	struct netlink *netlink = pass->reconciler->netlink;
	struct net_snapshot *net = &pass->applied->net;

	if (net_snapshot_take(net, netlink, pass->model, before, pass->same_routes, &pass->err) ||
	    interfaces_check(&pass->reconciler->interfaces, config, previous, &net->links,
			     &pass->err))
		return -1;
	array_for_each(service, &config->services) {
		const struct service *earlier =
			previous ? config_find(previous, service->name) : NULL;

		if (net_snapshot_check_vips(net, config, service, earlier, &pass->err) ||
		    check_validate_ca_file(service, earlier, &pass->err))
			return -1;
	}
	if (pass->check && pass->check(config, previous, &pass->err))
		return -1;
	net->pmtus = pass->pmtus;
	array_unshare(&net->pmtus);
	if (!pass->dry_run && interfaces_are_wanted(&pass->reconciler->interfaces))
		egress_open(&pass->reconciler->egress, net, config);
	planner_make(&pass->applied->plan, pass->model, net);
	return pass_plan_answers(pass);
}

static int pass_build(struct pass *pass)
{
	struct reconciler *reconciler = pass->reconciler;
	struct applied_state *applied = pass->applied;

	return dataplane_begin(reconciler->dataplane, &applied->plan, &pass->err)
		       ?: table_build_plan(
				  reconciler->dataplane, &pass->model->running, &applied->plan,
				  pass->published && !reconciler->in_doubt ? &pass->published->plan
									   : NULL,
				  &pass->err);
}

static int pass_commit(struct pass *pass)
{
	struct reconciler *reconciler = pass->reconciler;
	struct dataplane *dataplane = reconciler->dataplane;
	struct applied_state *applied = pass->applied;

	reconciler->in_doubt = true;
	pass->swapped = dataplane->staging.installs.count;
	pass->swap_failed = dataplane_commit(dataplane, &applied->plan, &pass->err);
	if (pass->swap_failed ||
	    interfaces_sync(&reconciler->interfaces, &pass->model->running,
			    pass_previous_config(pass), &applied->net.links, dataplane->program,
			    &pass->err) ||
	    dataplane_retire(dataplane, &applied->plan, &pass->err))
		return -1;
	reconciler->in_doubt = false;
	vip_survey_revise(&applied->net, &reconciler->interfaces.list);
	if (vip_guard_publish(reconciler->vip_guard, &applied->net.vip_links) && pass->detach)
		clock_sleep_ms(HANDOVER_MS);
	if (pass->detach)
		announce_withdraw_all(reconciler->netlink, &pass->model->running);
	if (pass->detach &&
	    interfaces_detach(&reconciler->interfaces, &applied->net.links, &pass->err))
		return -1;
	pass_finish_applied(pass);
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

	pass->applied = applied_new(pass->model);
	pass->result = pass_plan(pass);
	if (!pass->result && pass->dry_run)
		pass->moves = table_build_compare(&pass->previous->running, &pass->published->plan,
						  &pass->model->running, &pass->applied->plan);
	else if (!pass->result)
		pass->result = pass_publish(pass);
	dataplane_abandon(reconciler->dataplane);
	if (pass->result || pass->dry_run) {
		shared_release(pass->applied);
		pass->applied = NULL;
	}
}

static void pass_confirm_neighbours(const struct pass *pass)
{
	const struct net_snapshot *net = &pass->published->net;
	size_t round = pass->reconciler->confirmations++;
	struct netlink *netlink = pass->reconciler->netlink;
	struct error ignored;

	neighbours_confirm(netlink, &net->backends, round, &ignored);
	if (net->multipath.count)
		neighbours_confirm(netlink, &net->multipath, round, &ignored);
}

void reconcile_run(struct pass *pass)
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
				     .pmtus = pass->pmtus };

		pass_try(&back);
		pass->applied = back.applied;
		pass->probes = back.probes;
		pass->probe_prog = back.probe_prog;
		pass->offloads = back.offloads;
	}
	free(pass->pmtus.items);
}
