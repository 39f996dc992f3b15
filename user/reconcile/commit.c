// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/commit.h"

#include <stdlib.h>

#include "dataplane/sizing.h"
#include "reconcile/announce.h"
#include "reconcile/failover.h"
#include "reconcile/nat/detour_needs.h"
#include "reconcile/planner.h"
#include "reconcile/table_build.h"
#include "reconcile/upkeep.h"
#include "reconcile/vip/vip_survey.h"
#include "util/clock.h"
#include "util/events.h"

/* For a standby to take the VIPs, and tell the neighbours. */
#define HANDOVER_MS 1000
/* After so many, the last failovers are caught up with while no more can happen. */
#define CATCH_UP_ROUNDS 4

struct commit {
	struct pass *pass;
	struct reconciler *reconciler;
	struct dataplane *dataplane;
	struct applied_state *applied;
	struct lineage lineage; /* from the published services */
	const struct applied_state *published; /* the last one that has been caught up with */
	struct failover failover;
	struct detour_devices detour_needs;
	bool detour_grows; /* beyond what the published state needs */
};

/* Failovers have gone on while the tables were built, and must not be undone by them. */
static int commit_catch_up(struct commit *commit)
{
	const struct applied_state *published = reconciler_published(commit->reconciler);
	struct health_verdicts all = { 0 };
	struct pass *pass = commit->pass;
	struct table_build build = { 0 };
	int result = 0;

	if (commit->published && published != commit->published)
		all = verdicts_between(commit->published->model, published->model);
	shared_release(commit->published);
	commit->published = published;
	verdicts_follow(&all, &commit->lineage);
	for (size_t first = 0; first < all.count && !result;) {
		struct health_verdicts verdicts = verdicts_of_service(&all, first);
		struct plan_service *service = array_search(&commit->applied->plan.services,
							    verdicts.items->service, text_order);

		first += verdicts.count;
		verdicts_apply(&verdicts, pass->model);
		planner_weigh(service, pass->model);
		staging_drop(&commit->dataplane->staging, service->id);
		result = table_build_stage(&build, commit->dataplane, &pass->model->running,
					   service, &commit->dataplane->staging, &pass->err);
		pass->failed_over = true;
	}
	table_build_free(&build);
	free(all.items);
	return result;
}

static bool commit_is_behind(const struct commit *commit)
{
	const struct applied_state *published = reconciler_published(commit->reconciler);

	shared_release(published);
	return published != commit->published;
}

/* Gives the milliseconds to wait before slots move, or -1. */
static int commit_prepare(struct commit *commit)
{
	struct dataplane *dataplane = commit->dataplane;

	return commit_catch_up(commit)
		       ?: staging_prepare(dataplane->program, &dataplane->staging,
					  &commit->pass->err);
}

/* Only a change that asks for more of the detour fails with it. Upkeep reports other failures. */
static int commit_open_detour(struct commit *commit)
{
	const struct program *program = commit->dataplane->program;
	struct reconciler *reconciler = commit->reconciler;
	struct error err;

	if (!program || !program->config.nat.slots ||
	    !interfaces_are_wanted(&reconciler->interfaces) ||
	    detour_open(&reconciler->detour, reconciler->netlink, &commit->detour_needs, program,
			&err) >= 0)
		return 0;
	return commit->detour_grows && commit->pass->has_changes
		       ? error_set(&commit->pass->err, "%s", err.text)
		       : 0;
}

/* All that may take long, before `writing` is taken. */
static int commit_approach(struct commit *commit)
{
	if ((commit->detour_grows && commit_open_detour(commit)) ||
	    dataplane_commit_filters(commit->dataplane, &commit->pass->err))
		return -1;
	for (int round = 0; round < CATCH_UP_ROUNDS; round++) {
		int wait_ms = commit_prepare(commit);

		if (wait_ms < 0)
			return -1;
		clock_sleep_ms(wait_ms);
		if (!commit_is_behind(commit))
			break;
	}
	return 0;
}

/* No failover can run by itself now, so the commit makes room for one between its parts. */
static void commit_fail_over(void *context)
{
	struct commit *commit = context;
	struct failover *failover = &commit->failover;

	if (!verdict_queue_is_empty(commit->reconciler->verdicts) && failover_step(failover))
		applied_add_problem(
			commit->applied, true,
			mem_format("some tables do not follow their backends' health: %s",
				   failover->err.text));
}

static int commit_tables(struct commit *commit)
{
	struct dataplane *dataplane = commit->dataplane;
	struct pass *pass = commit->pass;

	pass->swapped = dataplane->staging.installs.count;
	if (dataplane_commit_backends(dataplane, &commit->applied->plan, &pass->err))
		return -1;
	for (;;) {
		if (!verdict_queue_is_empty(commit->reconciler->verdicts) &&
		    failover_step(&commit->failover))
			return error_set(&pass->err, "%s", commit->failover.err.text);
		if (!dataplane->staging.installs.count)
			return 0;
		if (dataplane_commit_tables(dataplane, &dataplane->staging, &pass->err))
			return -1;
	}
}

static int commit_program(struct commit *commit)
{
	struct interfaces *interfaces = &commit->reconciler->interfaces;
	const struct config *config = &commit->pass->model->running;
	struct links *links = &commit->applied->net.links;
	struct dataplane *dataplane = commit->dataplane;
	struct pass *pass = commit->pass;
	bool is_new = dataplane->spare || !pass->published;

	if (dataplane_commit_program(dataplane, &commit->applied->plan, &pass->err) ||
	    (is_new && commit_open_detour(commit)) ||
	    interfaces_attach(interfaces, config, pass_previous_config(pass), links,
			      dataplane->program, &pass->err)) {
		if (dataplane->spare)
			dataplane_switch_program(dataplane);
		return -1;
	}
	interfaces_release_others(interfaces, config, links);
	return 0;
}

static int commit_detach(struct commit *commit, bool hands_over)
{
	struct reconciler *reconciler = commit->reconciler;

	if (hands_over)
		clock_sleep_ms(HANDOVER_MS);
	announce_withdraw_all(reconciler->netlink, &commit->pass->model->running);
	return interfaces_detach(&reconciler->interfaces, &commit->applied->net.links,
				 &commit->pass->err);
}

static int commit_forwarding(struct commit *commit)
{
	struct reconciler *reconciler = commit->reconciler;
	struct applied_state *applied = commit->applied;
	struct pass *pass = commit->pass;
	bool hands_over;

	applied->serial = verdict_queue_advance(reconciler->verdicts, commit->lineage);
	commit->lineage = (struct lineage){ 0 };
	reconciler->in_doubt = true;
	pass->swap_failed = commit_tables(commit);
	if (pass->swap_failed || commit_program(commit) ||
	    dataplane_retire(commit->dataplane, &applied->plan, &pass->err))
		return -1;
	reconciler->in_doubt = false;
	vip_survey_revise(&applied->net, &reconciler->interfaces.list);
	hands_over = vip_guard_publish(reconciler->vip_guard, &applied->net.vip_links);
	return pass->detach ? commit_detach(commit, hands_over) : 0;
}

static json_t *problems_new(const struct applied_state *before, const struct applied_state *after)
{
	json_t *lines = json_array();
	const char *line;
	json_t *general;

	json_object_foreach(after->problems, line, general)
		if (!before || !json_object_get(before->problems, line))
			json_array_append_new(lines, json_string(line));
	return lines;
}

static void applied_find_deferrals(struct applied_state *applied, const struct program *program)
{
	if (sizing_defers_resize(program, &applied->plan))
		applied_add_problem(applied, true,
				    mem_format("flows: %u takes effect once the last flows have "
					       "left the table of two sizes ago",
					       applied->plan.flows));
	if (sizing_defers_session_resize(program, &applied->plan))
		applied_add_problem(
			applied, true,
			mem_format("nat.sessions: %u takes effect once the last sessions "
				   "have left the table of two sizes ago",
				   applied->plan.nat.sessions));
}

static void commit_publish(struct commit *commit)
{
	struct applied_state *applied = commit->applied;
	struct pass *pass = commit->pass;
	struct publication publication;

	applied->interfaces = commit->reconciler->interfaces.list;
	array_unshare(&applied->interfaces);
	publication = upkeep_run(pass, commit_fail_over, commit);
	announce_sync(commit->reconciler->netlink, applied, pass_previous_config(pass),
		      commit->published);
	applied_find_problems(applied);
	applied_find_deferrals(applied, commit->dataplane->program);
	if (*commit->reconciler->store_error.text && !pass->store)
		applied_add_problem(
			applied, true,
			mem_format("a restart would lose what commands have changed: %s",
				   commit->reconciler->store_error.text));
	pass->problems = problems_new(commit->published, applied);
	publication.applied = shared_hold(applied);
	reconciler_publish(commit->reconciler, publication);
}

static int commit_under_lock(struct commit *commit)
{
	int result;

	fair_lock_take(&commit->dataplane->writing);
	result = commit_prepare(commit) < 0 ? -1 : commit_forwarding(commit);
	if (!result)
		commit_publish(commit);
	fair_lock_release(&commit->dataplane->writing);
	return result;
}

int commit_run(struct pass *pass)
{
	struct dataplane *dataplane = pass->reconciler->dataplane;
	struct commit commit = {
		pass,
		pass->reconciler,
		dataplane,
		pass->applied,
		.published = shared_hold(pass->published),
		.failover = { pass->reconciler, pass->model, &pass->applied->plan,
			      .staged = &dataplane->staging },
		.detour_needs = detour_needs(pass->applied),
	};
	struct error err;
	int result;

	if (pass->published) {
		commit.lineage =
			lineage_find(&pass->published->model->running, &pass->model->running);
		commit.detour_grows = detour_needs_exceed(&commit.detour_needs, pass->published);
	}
	result = commit_approach(&commit) ?: commit_under_lock(&commit);
	if (!result)
		dataplane_pass_on_flows(dataplane);
	if (!result && dataplane_remove_tables(dataplane, &pass->applied->plan, &err))
		event_note("problem", NULL,
			   "cannot remove the tables and filters that are out of use: %s",
			   err.text);
	pass->failed_over |= commit.failover.revised.count > 0;
	free(commit.failover.revised.items);
	free(commit.lineage.items);
	free(commit.detour_needs.items);
	shared_release(commit.published);
	return result;
}
