// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/health_sync.h"

#include <stdlib.h>

#include "reconcile/backend_path.h"
#include "util/clock.h"
#include "util/events.h"

static const char *const health_names[] = { "starting", "up", "down", "draining" };

struct specs {
	ARRAY(struct probe_spec) list;
	/* Of each: its backend's index times PROBES_PER_BACKEND, plus its own. */
	ARRAY(size_t) places;
};

static void health_sync_add_backend(struct health_sync *health_sync, struct specs *specs,
				    const struct model *model, const struct applied_state *applied,
				    size_t pool, size_t index)
{
	const struct backend_state *backend = &model->pools.items[pool].backends.items[index];
	const struct plan_backend *planned =
		&applied->plan.services.items[pool].backends.items[index];
	const struct service *service = &model->running.services.items[pool];
	struct probe_targets targets =
		probe_targets_find(&applied->net, &model->running, service, &backend->key);

	for (size_t i = 0; i < targets.count; i++) {
		struct probe_spec *spec = array_push(&specs->list);

		*spec = (struct probe_spec){ .target = targets.targets[i],
					     .health = backend->health,
					     .awaited_ms = backend->health == HEALTH_STARTING
								   ? backend->awaited_ms
								   : 0 };
		/* A check leaves by the route's own device, which adds any VLAN tag. */
		spec->target.path = planned->live_path;
		spec->target.path.ifindex = planned->path.device;
		/*
		 * Also for a direct check: however well the backend is, its packets would be lost.
		 */
		if (!planned->live_path.forward)
			spec->target.path_error = backend_path_error(&applied->net, &model->running,
								     service, &backend->key.address)
							  ?: "the path's MTU is too small";
		*array_push(&specs->places) = health_sync->backends.count * PROBES_PER_BACKEND + i;
	}
	(void)array_push(&health_sync->backends);
}

void health_sync_probes(struct health_sync *health_sync, const struct model *model,
			const struct applied_state *applied)
{
	struct specs specs = { 0 };

	health_sync->backends.count = health_sync->firsts.count = 0;
	for (size_t pool = 0; pool < model->pools.count; pool++) {
		*array_push(&health_sync->firsts) = health_sync->backends.count;
		for (size_t index = 0; index < model->pools.items[pool].backends.count; index++)
			health_sync_add_backend(health_sync, &specs, model, applied, pool, index);
	}
	/* Without its filters a check would miss the VIP, so health stands as it is. */
	if (!applied->checking)
		specs.list.count = 0;
	checker_sync(health_sync->checker, specs.list.items, specs.list.count);
	for (size_t i = 0; i < specs.list.count; i++)
		health_sync->backends.items[specs.places.items[i] / PROBES_PER_BACKEND]
			.probes[specs.places.items[i] % PROBES_PER_BACKEND] =
			specs.list.items[i].probe;
	free(specs.list.items);
	free(specs.places.items);
}

void health_sync_close(struct health_sync *health_sync)
{
	checker_close(health_sync->checker);
	free(health_sync->backends.items);
	free(health_sync->firsts.items);
}

/* One table serves both families, so the worse of the two counts. */
static enum health backend_health(const struct backend_state *backend,
				  const struct backend_probes *backend_probes)
{
	bool draining = false;
	bool passed = backend_probes->probes[0];

	for (size_t i = 0; i < PROBES_PER_BACKEND && backend_probes->probes[i]; i++) {
		const struct probe *probe = backend_probes->probes[i];

		if (probe->rise_fall.health == HEALTH_DOWN)
			return HEALTH_DOWN;
		draining |= probe->rise_fall.health == HEALTH_DRAINING;
		passed &= probe->rise_fall.health == HEALTH_UP &&
			  (backend->health != HEALTH_STARTING ||
			   probe->passed_ms >= backend->awaited_ms);
	}
	if (draining)
		return HEALTH_DRAINING;
	return passed ? HEALTH_UP : backend->health;
}

void health_sync_apply(const struct health_sync *health_sync, struct model *copy)
{
	const struct backend_probes *backend_probes = health_sync->backends.items;

	array_for_each(pool, &copy->pools) {
		array_for_each(backend, &pool->backends) {
			enum health health = backend_health(backend, backend_probes++);

			backend->health_changes +=
				health != backend->health && backend->health != HEALTH_STARTING;
			backend->health = health;
		}
	}
}

struct error health_sync_reason(const struct health_sync *health_sync, size_t pool, size_t backend)
{
	const struct backend_probes *backend_probes =
		&health_sync->backends.items[health_sync->firsts.items[pool] + backend];
	const struct probe *worst = NULL;
	struct error reason = { "" };

	for (size_t i = 0; i < PROBES_PER_BACKEND && backend_probes->probes[i]; i++) {
		const struct probe *probe = backend_probes->probes[i];

		if (probe->rise_fall.health > HEALTH_UP ||
		    (!worst && (probe->rise_fall.failures || probe->unsure)))
			worst = worst && worst->rise_fall.health == HEALTH_DOWN ? worst : probe;
	}
	if (worst)
		error_format(&reason, "%s (%s)", worst->reason, probe_text(worst).text);
	return reason;
}

static void note_change(const char *service, const struct backend_state *before,
			const struct backend_state *after, const char *reason)
{
	struct short_text address = backend_key_text(&after->key);
	int64_t lasted = clock_wall_ms() - before->since;

	lasted -= lasted > 1000 ? lasted % 1000 : 0;
	event_note("health",
		   json_pack("{ss ss ss ss ss}", "service", service, "backend", address.text,
			     "from", health_names[before->health], "to",
			     health_names[after->health], "reason", reason),
		   "%s: backend %s: %s -> %s after %s: %s", service, address.text,
		   health_names[before->health], health_names[after->health],
		   duration_text(lasted > 0 ? lasted : 0).text, reason);
}

void health_sync_note_changes(const struct health_sync *health_sync, const struct model *before,
			      const struct model *after)
{
	for (size_t pool = 0; pool < after->pools.count; pool++) {
		const struct pool *new = &after->pools.items[pool];
		const struct pool *old = model_pool(before, new->name);
		bool checked = after->running.services.items[pool].check.type != CHECK_NONE;

		for (size_t i = 0; old && i < new->backends.count; i++) {
			const struct backend_state *backend = &new->backends.items[i];
			const struct backend_state *earlier = pool_find(old, &backend->key);

			/* Only a command makes a backend start again, and that has its own line. */
			if (!earlier || earlier->health == backend->health ||
			    backend->health == HEALTH_STARTING)
				continue;
			if (backend->health == HEALTH_UP)
				note_change(new->name, earlier, backend,
					    checked ? "its check passes"
						    : "it is no longer checked");
			else
				note_change(new->name, earlier, backend,
					    health_sync_reason(health_sync, pool, i).text);
		}
	}
}
