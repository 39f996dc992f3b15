// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Sweeps of the flow table, and the removals that end because of what they find. */
#include "daemon/daemon.h"

#include "util/clock.h"
#include "util/log.h"

#define CHEAP_SWEEP_MS 25
#define ASKED_SWEEP_REST 4

/* It ends at its deadline, or as soon as no flow is left. Those that come by a hop are not seen. */
static bool removal_moves_on(const struct service *service, const struct backend_state *backend,
			     const struct plan_backend *planned,
			     const struct flow_counts *flow_counts)
{
	if (backend->handover)
		return !planned->weight;
	return backend->remove_at <= clock_wall_ms() ||
	       !(service->second_chance || flow_counts->open[planned->id] ||
		 flow_counts->closed[planned->id]);
}

static void removals_finish(struct daemon *daemon)
{
	json_t *finished = json_array();
	struct change *change;

	for (size_t i = 0; i < daemon->model->pools.count; i++) {
		const struct pool *pool = &daemon->model->pools.items[i];

		for (size_t j = 0; j < pool->backends.count; j++) {
			const struct backend_state *backend = &pool->backends.items[j];
			const struct plan_backend *planned =
				&daemon->applied->plan.services.items[i].backends.items[j];

			if (backend->removing &&
			    removal_moves_on(&daemon->model->running.services.items[i], backend,
					     planned, daemon->flow_counts))
				json_array_append_new(
					finished, json_pack("[ss]", pool->name,
							    backend_key_text(&backend->key).text));
		}
	}
	if (!json_array_size(finished)) {
		json_decref(finished);
		return;
	}
	/* Ahead of the others, while the count still holds. */
	change = mem_copy(&(struct change){ .edit = edit_backends_finish, .request = finished }, 1,
			  sizeof(*change));
	TAILQ_INSERT_HEAD(&daemon->queue, change, link);
}

static void sweep_job(void *context)
{
	struct daemon *daemon = context;
	struct error err;

	daemon->sweep_result =
		dataplane_sweep(daemon->reconciler.dataplane, daemon->next_flow_counts, &err);
	if (daemon->sweep_result)
		log_line("%s", err.text);
}

static void sweep_take(struct daemon *daemon)
{
	struct flow_counts *fresh = daemon->next_flow_counts;

	daemon->sweep_due = false;

	daemon->swept_at_ms = clock_ms();
	daemon->last_sweep_ms = daemon->swept_at_ms - daemon->job_began_ms;
	if (daemon->sweep_result)
		return;
	daemon->next_flow_counts = daemon->flow_counts;
	daemon->flow_counts = fresh;
	daemon->flow_counts_ms = daemon->job_began_ms;
}

static void sweep_done(void *context)
{
	struct daemon *daemon = context;

	sweep_take(daemon);
	if (!daemon->sweep_result)
		removals_finish(daemon);
	daemon_dispatch(daemon);
}

void daemon_refresh_flow_counts(struct daemon *daemon)
{
	if (clock_ms() - daemon->swept_at_ms < ASKED_SWEEP_REST * daemon->last_sweep_ms)
		return;
	if (worker_is_busy(daemon->worker) || daemon->last_sweep_ms > CHEAP_SWEEP_MS) {
		daemon->sweep_due = true;
		daemon_dispatch(daemon);
		return;
	}
	daemon->job_began_ms = clock_ms();
	sweep_job(daemon);
	sweep_take(daemon);
}

void daemon_start_sweep(struct daemon *daemon)
{
	worker_start(daemon->worker, sweep_job, sweep_done, daemon);
}
