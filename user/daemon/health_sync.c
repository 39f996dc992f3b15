// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/health_sync.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/clock.h"
#include "util/events.h"

struct checked_backend {
	const struct applied_backend *backend; /* in the state that is followed */
	size_t service_index;
	size_t index; /* in that service */
	bool posted; /* a verdict on it may be on its way */
	const struct probe *probes[PROBES_PER_BACKEND];
	size_t count;
};

struct health_sync {
	struct checker *checker;
	const struct probe_prog *probe_prog;
	const struct applied_state *applied;
	ARRAY(struct checked_backend) checked; /* in applied_backend_order() */
	void (*changed)(void *context);
	void *context;
};

static struct probe_flow flow_from(const struct probe_socket *socket)
{
	return (struct probe_flow){ socket->address, socket->port, .protocol = socket->protocol };
}

static int on_steer(void *context, const struct probe_socket *socket,
		    const struct probe_target *target, int64_t until_ms)
{
	const struct applied_backend *backend = target->owner;
	const struct health_sync *sync = context;
	struct probe_flow flow = flow_from(socket);

	if (!sync->probe_prog) {
		errno = ENODEV;
		return -1;
	}
	flow.dummy_dst = target->dummy_dst;
	flow.vip = target->vip;
	flow.port = target->check.port;
	return probe_prog_add(sync->probe_prog, &flow, backend->planned, until_ms);
}

static void on_unsteer(void *context, const struct probe_socket *socket)
{
	const struct health_sync *sync = context;
	struct probe_flow flow = flow_from(socket);

	probe_prog_remove(sync->probe_prog, &flow);
}

static struct hb_addr on_stray_source(void *context, const struct probe_socket *socket)
{
	const struct health_sync *sync = context;
	struct probe_flow flow = flow_from(socket);

	return probe_prog_stray_source(sync->probe_prog, &flow);
}

static void on_changed(void *context)
{
	const struct health_sync *sync = context;

	sync->changed(sync->context);
}

static void on_troubled(UNUSED void *context, const char *reason)
{
	event_note("problem", NULL, "%s; this counts against no backend", reason);
}

struct health_sync *health_sync_open(struct event_base *base, void (*changed)(void *context),
				     void *context)
{
	struct health_sync *sync = mem_alloc(1, sizeof(*sync));
	const struct checker_hooks hooks = { on_steer,	  on_unsteer, on_stray_source, on_changed,
					     on_troubled, sync,	      HB_PROBES_MAX };

	sync->checker = checker_open(base, &hooks);
	sync->changed = changed;
	sync->context = context;
	return sync;
}

void health_sync_close(struct health_sync *sync)
{
	checker_close(sync->checker);
	shared_release(sync->applied);
	free(sync->checked.items);
	free(sync);
}

/* One table serves both families, so the worse of the two counts. */
static enum health checked_health(const struct checked_backend *checked)
{
	const struct backend_state *state = checked->backend->state;
	bool draining = false;
	bool passed = true;

	for (size_t i = 0; i < checked->count; i++) {
		const struct probe *probe = checked->probes[i];

		if (probe->rise_fall.health == HEALTH_DOWN)
			return HEALTH_DOWN;
		draining |= probe->rise_fall.health == HEALTH_DRAINING;
		passed &=
			probe->rise_fall.health == HEALTH_UP &&
			(state->health != HEALTH_STARTING || probe->passed_ms >= state->awaited_ms);
	}
	if (draining)
		return HEALTH_DRAINING;
	return passed ? HEALTH_UP : state->health;
}

static struct health_verdict checked_verdict(const struct checked_backend *checked)
{
	struct health_verdict verdict = { .key = checked->backend->key,
					  .health = checked_health(checked),
					  .passed_ms = INT64_MAX };

	memcpy(verdict.service, checked->backend->service->name, sizeof(verdict.service));
	for (size_t i = 0; i < checked->count; i++) {
		verdict.passed_ms = MIN(verdict.passed_ms, checked->probes[i]->passed_ms);
		verdict.reached_ms = MAX(verdict.reached_ms, checked->probes[i]->changed_ms);
	}
	return verdict;
}

void health_sync_post(struct health_sync *sync, struct verdict_queue *queue)
{
	struct health_verdicts verdicts = { 0 };

	array_for_each(checked, &sync->checked) {
		enum health health = checked_health(checked);

		checked->posted |= health != checked->backend->state->health;
		if (checked->posted && health != HEALTH_STARTING)
			*array_push(&verdicts) = checked_verdict(checked);
	}
	verdict_queue_post(queue, verdicts, sync->applied->serial);
}

static const struct probe *checked_failed_last(const struct checked_backend *checked)
{
	const struct probe *last = checked->probes[0];

	for (size_t i = 1; i < checked->count; i++)
		if (checked->probes[i]->reason_ms > last->reason_ms)
			last = checked->probes[i];
	return last;
}

/* What is wrong, by the last checks, or null. */
static const char *checked_reason(const struct checked_backend *checked)
{
	const struct probe *worst = NULL;

	for (size_t i = 0; i < checked->count; i++) {
		const struct probe *probe = checked->probes[i];

		if (probe->rise_fall.health > HEALTH_UP ||
		    (!worst && (probe->rise_fall.failures || probe->unsure)))
			worst = worst && worst->rise_fall.health == HEALTH_DOWN ? worst : probe;
	}
	/* The check passes again, but the table is still the one for its failure. */
	if (!worst && checked->backend->state->health > HEALTH_UP)
		worst = checked_failed_last(checked);
	return worst ? worst->reason : NULL;
}

static int checked_order(const void *backend, const void *checked)
{
	return applied_backend_order(backend, ((const struct checked_backend *)checked)->backend);
}

static const char *backend_reason(const struct health_sync *sync,
				  const struct applied_backend *backend)
{
	const struct checked_backend *checked =
		array_search(&sync->checked, backend, checked_order);

	return checked ? checked_reason(checked) : NULL;
}

static void reasons_add(struct health_reasons *reasons, const struct applied_backend *backend,
			const char *text)
{
	if (text)
		*array_push(reasons) =
			(struct health_reason){ .backend = backend, .text = shared_hold(text) };
}

struct health_reasons health_sync_reasons(const struct health_sync *sync, const char *service)
{
	const struct applied_service *named =
		service ? applied_services_find(&sync->applied->services, service) : NULL;
	struct health_reasons reasons = { 0 };

	if (named)
		array_for_each(backend, &named->backends)
			reasons_add(&reasons, backend, backend_reason(sync, backend));
	if (!service)
		array_for_each(checked, &sync->checked)
			reasons_add(&reasons, checked->backend, checked_reason(checked));
	return reasons;
}

struct checker_counts health_sync_counts(const struct health_sync *sync)
{
	return checker_count(sync->checker);
}

static void change_note(const struct service *service, const struct backend_state *before,
			const struct backend_state *after, const char *reason)
{
	const char *const health_names[] = { "starting", "up", "down",
					     service->single_primary ? "replica" : "draining" };
	struct short_text address = backend_key_text(&after->key);
	int64_t lasted = after->health_since - before->health_since;

	lasted -= lasted > 1000 ? lasted % 1000 : 0;
	event_note("health",
		   json_pack("{ss ss ss so? ss ss ss}", "service", service->name, "backend",
			     address.text, "address", addr_text(&after->key.address).text, "port",
			     after->key.port ? json_integer(after->key.port) : NULL, "from",
			     health_names[before->health], "to", health_names[after->health],
			     "reason", reason),
		   "%s: backend %s: %s -> %s after %s: %s", service->name, address.text,
		   health_names[before->health], health_names[after->health],
		   duration_text(lasted > 0 ? lasted : 0).text, reason);
}

static void backend_note_change(const struct health_sync *sync, const struct backend_state *before,
				const struct applied_backend *backend)
{
	const struct service *service = backend->service;

	if (backend->state->health == HEALTH_UP) {
		change_note(service, before, backend->state,
			    service->check.type != CHECK_NONE ? "its check passes"
							      : "it is no longer checked");
		return;
	}
	change_note(service, before, backend->state, backend_reason(sync, backend) ?: "");
}

/* Most are where they were, and a search for each would hold up the event loop. */
static const struct backend_state *pool_find_near(const struct pool *pool, size_t index,
						  const struct hb_backend_key *key)
{
	if (index < pool->backends.count &&
	    backend_key_equal(&pool->backends.items[index].key, key))
		return &pool->backends.items[index];
	return pool_find(pool, key);
}

static void health_sync_note_changes(const struct health_sync *sync, const struct model *before)
{
	array_for_each(service, &sync->applied->services) {
		const struct pool *pool = model_pool(before, service->name);

		for (size_t i = 0; pool && i < service->backends.count; i++) {
			const struct applied_backend *backend = &service->backends.items[i];
			const struct backend_state *earlier =
				pool_find_near(pool, i, &backend->key);

			/* Only a command makes a backend start again, and that has its own line. */
			if (earlier && earlier->health != backend->state->health &&
			    backend->state->health != HEALTH_STARTING)
				backend_note_change(sync, earlier, backend);
		}
	}
}

static void health_sync_run_probes(struct health_sync *sync, const struct publication *publication)
{
	const struct applied_state *base = publication->applied->base ?: publication->applied;
	const struct applied_service *service = base->services.items;
	struct checked_backend *checked = NULL;

	sync->probe_prog = publication->probe_prog;
	checker_sync(sync->checker, publication->probes.sorted.items,
		     publication->probes.sorted.count);
	sync->checked.count = 0;
	array_for_each(spec, &publication->probes.specs) {
		const struct applied_backend *backend = spec->target.owner;

		while (service->config != backend->service)
			service++;
		if (!checked || checked->backend != backend)
			checked = array_push(&sync->checked);
		checked->backend = backend;
		checked->service_index = service - base->services.items;
		checked->index = backend - service->backends.items;
		checked->probes[checked->count++] = spec->probe;
	}
}

void health_sync_follow(struct health_sync *sync, const struct publication *publication)
{
	const struct applied_state *applied = publication->applied;
	const struct applied_state *before = sync->applied;

	sync->applied = shared_hold(applied);
	if (publication->has_probes)
		health_sync_run_probes(sync, publication);
	array_for_each(checked, &sync->checked) {
		checked->backend = &applied->services.items[checked->service_index]
					    .backends.items[checked->index];
		checked->posted = false;
	}
	if (before)
		health_sync_note_changes(sync, before->model);
	shared_release(before);
}
