// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/weights.h"

#include <stdlib.h>
#include <sys/param.h>

#define KEEPS_ALL (HB_BACKEND_KEEPS_TCP | HB_BACKEND_KEEPS_UDP | HB_BACKEND_KEEPS_SYN)

/* In the order in which they are called on. */
enum role {
	ROLE_PRIMARY,
	ROLE_BACKUP,
	ROLE_WAITING, /* a newcomer, while those that it replaces still serve */
	ROLE_RELUCTANT, /* its check asks for a drain */
	ROLE_NONE,
	ROLE_COUNT,
};

#define ROLE(name) (1U << ROLE_##name)

struct tally {
	size_t backends[ROLE_COUNT];
	size_t healthy[ROLE_COUNT];
	size_t judged_primaries;
	size_t willing; /* neither down nor asking for a drain */
};

static bool path_works(const struct plan_backend *planned)
{
	return planned->path.forward && planned->path.resolved;
}

/* Whether a newcomer can take over from the backends that left as it came. */
static bool pool_is_handed_over(const struct plan_service *planned, const struct pool *pool)
{
	for (size_t i = 0; i < pool->backends.count; i++) {
		const struct backend_state *backend = &pool->backends.items[i];

		if (backend->handover && backend->state == BACKEND_UP && backend->config.weight &&
		    path_works(&planned->backends.items[i]))
			return true;
	}
	return false;
}

static enum role backend_role(const struct backend_state *backend,
			      const struct plan_backend *planned, bool handed_over)
{
	bool in_handover = backend->handover && !handed_over;

	if (!backend->config.weight || backend->drained || backend->config.draining ||
	    (backend->removing && !in_handover) || (in_handover && !path_works(planned)))
		return ROLE_NONE;
	if (backend->health == HEALTH_DRAINING)
		return ROLE_RELUCTANT;
	if (in_handover && !backend->removing)
		return ROLE_WAITING;
	return backend->config.backup ? ROLE_BACKUP : ROLE_PRIMARY;
}

/* Newcomers do not count towards a percentage, or adding many would cause a shortage. */
static size_t healthy_needed(const struct service *service, const struct tally *tally)
{
	uint32_t amount = service->min_healthy & ~QUORUM_PERCENT;

	return MAX(service->min_healthy & QUORUM_PERCENT
			   ? howmany(amount * tally->judged_primaries, 100)
			   : amount,
		   1);
}

/* A bit for each role that serves. In a shortage, health does not count within those. */
static unsigned int roles_serving(const struct service *service, const struct tally *tally,
				  bool *shortage)
{
	size_t needed = healthy_needed(service, tally);

	if (tally->healthy[ROLE_PRIMARY] >= needed)
		return ROLE(PRIMARY);
	*shortage = tally->healthy[ROLE_PRIMARY] + tally->healthy[ROLE_BACKUP] < needed;
	if (!*shortage)
		return ROLE(PRIMARY) | ROLE(BACKUP);
	/* Those that ask for a drain do at least answer. */
	if (!tally->willing && tally->backends[ROLE_RELUCTANT])
		return ROLE(RELUCTANT);
	return ROLE(PRIMARY) | ROLE(BACKUP) | ROLE(WAITING);
}

static uint32_t backend_keeps(const struct backend_state *backend, const struct service *service,
			      bool ignore_health)
{
	if (backend->health != HEALTH_DOWN || ignore_health)
		return KEEPS_ALL;
	return service->on_down == ON_DOWN_KEEP ? HB_BACKEND_KEEPS_TCP : 0;
}

void weights_assign(struct plan_service *planned, const struct service *service,
		    const struct pool *pool)
{
	enum role *roles = mem_alloc(pool->backends.count, sizeof(*roles));
	bool handed_over = pool_is_handed_over(planned, pool);
	struct tally tally = { 0 };
	bool shortage = false;
	unsigned int serving;

	for (size_t i = 0; i < pool->backends.count; i++) {
		const struct backend_state *backend = &pool->backends.items[i];

		roles[i] = backend_role(backend, &planned->backends.items[i], handed_over);
		tally.backends[roles[i]]++;
		tally.healthy[roles[i]] += backend->health == HEALTH_UP;
		tally.willing += roles[i] < ROLE_RELUCTANT && backend->health != HEALTH_DOWN;
		tally.judged_primaries +=
			roles[i] == ROLE_PRIMARY && backend->health != HEALTH_STARTING;
	}
	serving = roles_serving(service, &tally, &shortage);
	for (size_t i = 0; i < pool->backends.count; i++) {
		const struct backend_state *backend = &pool->backends.items[i];
		bool ignore_health = shortage && service->on_shortage != ON_SHORTAGE_DROP;
		bool serves = serving >> roles[i] & 1 &&
			      (shortage ? ignore_health : backend->health == HEALTH_UP);

		planned->backends.items[i].weight =
			serves ? backend->config.weight * (shortage ? RAMP_STEPS : backend->ramp)
			       : 0;
		planned->backends.items[i].keeps = backend_keeps(backend, service, ignore_health);
		/* Not merely for want of a first result. */
		planned->shortage |=
			shortage && roles[i] != ROLE_NONE && backend->health != HEALTH_STARTING;
	}
	free(roles);
}

void weights_rank_hops(struct plan_service *planned, const struct service *service,
		       const struct pool *pool)
{
	const struct plan_backend *backends = planned->backends.items;

	/*
	 * A list of hops has one family. Only a replacement of all backends can mix them, for a
	 * while.
	 */
	if (!service->second_chance || !backends ||
	    backends->key.address.family !=
		    backends[planned->backends.count - 1].key.address.family)
		return;
	planned->head.flags |= HB_SERVICE_HOPS;
	for (size_t i = 0; i < pool->backends.count; i++) {
		const struct backend_state *backend = &pool->backends.items[i];
		struct plan_backend *ranked = &planned->backends.items[i];
		bool answers = backend->health == HEALTH_UP || backend->health == HEALTH_DRAINING;

		ranked->path.flags |= HB_PATH_HOPS;
		ranked->rank_weight =
			ranked->keeps ? backend->config.weight * TABLE_WEIGHT_SCALE : 0;
		ranked->standing = answers ? STANDING_KEEPS : STANDING_DOUBTFUL;
		if (ranked->weight)
			ranked->standing = STANDING_TAKES;
	}
}
