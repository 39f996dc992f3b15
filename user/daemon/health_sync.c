// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "daemon/health_sync.h"

#include <stdlib.h>

#include "reconcile/backend_path.h"
#include "util/clock.h"
#include "util/events.h"

static const char *const health_names[] = { "starting", "up", "down", "draining" };

struct wishes {
	ARRAY(struct probe_wish) list;
	/* Of each: its member's index times PROBES_PER_MEMBER, plus its own. */
	ARRAY(size_t) places;
};

static void watch_add_member(struct watch *watch, struct wishes *wishes, const struct model *model,
			     const struct report *report, size_t pool, size_t index)
{
	const struct member *member = &model->pools.items[pool].members.items[index];
	const struct plan_member *planned = &report->plan.services.items[pool].members.items[index];
	const struct service *service = &model->running.services.items[pool];
	struct aim aim =
		aim_at(&report->survey, &model->running, service, &member->backend.address);

	for (size_t i = 0; i < aim.count; i++) {
		struct probe_wish *wish = array_push(&wishes->list);

		*wish = (struct probe_wish){ .target = aim.targets[i],
					     .health = member->health,
					     .awaited_ms = member->health == HEALTH_STARTING
								   ? member->awaited_ms
								   : 0 };
		/* A check leaves by the route's own device, which adds any VLAN tag. */
		wish->target.path = planned->live_path;
		wish->target.path.ifindex = planned->path.device;
		/*
		 * Also for a direct check: however well the backend is, its packets would be lost.
		 */
		if (!planned->live_path.forward)
			wish->target.obstacle = path_obstacle(&report->survey, &model->running,
							      service, &member->backend.address)
							?: "the path's MTU is too small";
		*array_push(&wishes->places) = watch->members.count * PROBES_PER_MEMBER + i;
	}
	(void)array_push(&watch->members);
}

void watch_sync(struct watch *watch, const struct model *model, const struct report *report)
{
	struct wishes wishes = { 0 };

	watch->members.count = watch->firsts.count = 0;
	for (size_t pool = 0; pool < model->pools.count; pool++) {
		*array_push(&watch->firsts) = watch->members.count;
		for (size_t index = 0; index < model->pools.items[pool].members.count; index++)
			watch_add_member(watch, &wishes, model, report, pool, index);
	}
	/* Without its filters a check would miss the VIP, so health stands as it is. */
	if (!report->checking)
		wishes.list.count = 0;
	checker_sync(watch->checker, wishes.list.items, wishes.list.count);
	for (size_t i = 0; i < wishes.list.count; i++)
		watch->members.items[wishes.places.items[i] / PROBES_PER_MEMBER]
			.probes[wishes.places.items[i] % PROBES_PER_MEMBER] =
			wishes.list.items[i].probe;
	free(wishes.list.items);
	free(wishes.places.items);
}

void watch_close(struct watch *watch)
{
	checker_close(watch->checker);
	free(watch->members.items);
	free(watch->firsts.items);
}

/* One table serves both families, so the worse of the two counts. */
static enum health member_health(const struct member *member, const struct watched *watched)
{
	bool draining = false;
	bool passed = watched->probes[0];

	for (size_t i = 0; i < PROBES_PER_MEMBER && watched->probes[i]; i++) {
		const struct probe *probe = watched->probes[i];

		if (probe->verdict.health == HEALTH_DOWN)
			return HEALTH_DOWN;
		draining |= probe->verdict.health == HEALTH_DRAINING;
		passed &= probe->verdict.health == HEALTH_UP &&
			  (member->health != HEALTH_STARTING ||
			   probe->passed_ms >= member->awaited_ms);
	}
	if (draining)
		return HEALTH_DRAINING;
	return passed ? HEALTH_UP : member->health;
}

void watch_apply(const struct watch *watch, struct model *copy)
{
	const struct watched *watched = watch->members.items;

	array_for_each(pool, &copy->pools) {
		array_for_each(member, &pool->members) {
			enum health health = member_health(member, watched++);

			member->health_changes +=
				health != member->health && member->health != HEALTH_STARTING;
			member->health = health;
		}
	}
}

struct error watch_reason(const struct watch *watch, size_t pool, size_t member)
{
	const struct watched *watched = &watch->members.items[watch->firsts.items[pool] + member];
	const struct probe *worst = NULL;
	struct error reason = { "" };

	for (size_t i = 0; i < PROBES_PER_MEMBER && watched->probes[i]; i++) {
		const struct probe *probe = watched->probes[i];

		if (probe->verdict.health > HEALTH_UP ||
		    (!worst && (probe->verdict.failures || probe->unsure)))
			worst = worst && worst->verdict.health == HEALTH_DOWN ? worst : probe;
	}
	if (worst)
		error_format(&reason, "%s (%s)", worst->reason, probe_text(worst).text);
	return reason;
}

static void note_change(const char *service, const struct member *before,
			const struct member *after, const char *reason)
{
	struct short_text address = addr_text(&after->backend.address);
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

void watch_note_changes(const struct watch *watch, const struct model *before,
			const struct model *after)
{
	for (size_t pool = 0; pool < after->pools.count; pool++) {
		const struct pool *new = &after->pools.items[pool];
		const struct pool *old = model_pool(before, new->name);
		bool checked = after->running.services.items[pool].check.type != CHECK_NONE;

		for (size_t i = 0; old && i < new->members.count; i++) {
			const struct member *member = &new->members.items[i];
			const struct member *earlier = pool_find(old, &member->backend.address);

			/* Only a command makes a backend start again, and that has its own line. */
			if (!earlier || earlier->health == member->health ||
			    member->health == HEALTH_STARTING)
				continue;
			if (member->health == HEALTH_UP)
				note_change(new->name, earlier, member,
					    checked ? "its check passes"
						    : "it is no longer checked");
			else
				note_change(new->name, earlier, member,
					    watch_reason(watch, pool, i).text);
		}
	}
}
