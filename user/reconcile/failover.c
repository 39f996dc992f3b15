// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/failover.h"

#include <stdlib.h>

#include "dataplane/ids/backends.h"
#include "reconcile/announce.h"
#include "reconcile/planner.h"
#include "reconcile/table_build.h"
#include "util/clock.h"

/* Of building tables. A new verdict waits for one step, and a pass for one run. */
#define STEP_MS 20
#define RUN_MS 200
#define LOOK_MS 5

struct step {
	struct failover *failover;
	size_t first; /* of its services, in `revised` */
	bool has_loss;
	struct staging staging;
};

static struct plan_service *step_service(const struct step *step, size_t revised)
{
	return &step->failover->plan->services.items[step->failover->revised.items[revised]];
}

/* The next service that has news, planned again; or null. */
static struct plan_service *step_revise_next(struct step *step)
{
	struct failover *failover = step->failover;

	for (;;) {
		bool is_loss;
		struct health_verdicts verdicts = verdict_queue_take(failover->reconciler->verdicts,
								     step->has_loss, &is_loss);
		struct plan_service *service;

		if (!verdicts.count)
			return NULL;
		if (!verdicts_apply(&verdicts, failover->model))
			continue;
		service = array_search(&failover->plan->services, verdicts.items->service,
				       text_order);
		planner_weigh(service, failover->model);
		*array_push(&failover->revised) = service - failover->plan->services.items;
		step->has_loss |= is_loss;
		return service;
	}
}

static int step_stage(struct step *step)
{
	struct failover *failover = step->failover;
	int64_t deadline = clock_ms() + STEP_MS;
	struct table_build build = { 0 };
	struct plan_service *service;
	int result = 0;

	while (!result && clock_ms() < deadline && step->staging.installs.count < SWAPS_AT_ONCE &&
	       (service = step_revise_next(step))) {
		/* A newer verdict may bring a service up again. */
		staging_drop(&step->staging, service->id);
		if (failover->staged)
			staging_drop(failover->staged, service->id);
		if (failover->reconciler->in_doubt && !failover->staged)
			result = error_set(&failover->err, "an earlier change was cut short");
		else
			result = table_build_stage(&build, failover->reconciler->dataplane,
						   &failover->model->running, service,
						   &step->staging, &failover->err);
	}
	table_build_free(&build);
	return result;
}

/* Handshakes in a flood are worth a wait, but not one that keeps a failed backend in use. */
static int step_prepare(struct step *step)
{
	struct reconciler *reconciler = step->failover->reconciler;
	int wait_ms = staging_prepare(reconciler->dataplane->program, &step->staging,
				      &step->failover->err);
	int64_t deadline = clock_ms() + wait_ms;

	while (!step->has_loss && clock_ms() < deadline &&
	       !verdict_queue_has_new_loss(reconciler->verdicts))
		clock_sleep_ms(LOOK_MS);
	return wait_ms < 0 ? -1 : 0;
}

int failover_step(struct failover *failover)
{
	struct dataplane *dataplane = failover->reconciler->dataplane;
	struct step step = { failover, .first = failover->revised.count };
	int result = step_stage(&step) ?: step_prepare(&step);

	for (size_t i = step.first; i < failover->revised.count && !result; i++)
		backends_publish_service(dataplane->program, step_service(&step, i));
	if (!result)
		result = dataplane_commit_tables(dataplane, &step.staging, &failover->err);
	for (size_t i = step.first; i < failover->revised.count && result; i++)
		step_service(&step, i)->stale = true;
	staging_clear(&step.staging);
	return result;
}

static void failover_publish(const struct failover *failover, const struct applied_state *published,
			     struct applied_state *applied, bool failed)
{
	struct reconciler *reconciler = failover->reconciler;

	applied->services =
		applied_services_copy(&published->services, applied->model, &applied->plan);
	applied->problems = json_copy(published->problems);
	array_for_each(index, &failover->revised)
		applied_revise_problems(applied, &published->services.items[*index],
					&applied->services.items[*index]);
	if (failed)
		applied_add_problem(
			applied, true,
			mem_format("some tables do not follow their backends' health: %s",
				   failover->err.text));
	announce_sync(reconciler->failover_netlink, applied, NULL, published);
	reconciler_publish(reconciler, (struct publication){ .applied = shared_hold(applied) });
}

static struct failover_result failover_run_on(struct reconciler *reconciler,
					      const struct applied_state *published)
{
	struct failover failover = { reconciler, .model = model_copy(published->model) };
	struct applied_state *applied = applied_derive(published, failover.model);
	struct failover_result result = { 0 };
	uint64_t swapped = reconciler->dataplane->tables_swapped;
	int64_t deadline = clock_ms() + RUN_MS;

	failover.plan = &applied->plan;
	do
		result.failed |= failover_step(&failover) != 0;
	while (clock_ms() < deadline && !verdict_queue_is_empty(reconciler->verdicts));
	result.revised = failover.revised.count;
	result.swapped = reconciler->dataplane->tables_swapped > swapped;
	if (result.revised)
		failover_publish(&failover, published, applied, result.failed);
	free(failover.revised.items);
	shared_release(failover.model);
	shared_release(applied);
	return result;
}

struct failover_result failover_run(struct reconciler *reconciler)
{
	struct failover_result result = { 0 };
	const struct applied_state *published;

	fair_lock_take(&reconciler->dataplane->writing);
	published = reconciler_published(reconciler);
	if (!verdict_queue_is_empty(reconciler->verdicts))
		result = failover_run_on(reconciler, published);
	fair_lock_release(&reconciler->dataplane->writing);
	shared_release(published);
	return result;
}
