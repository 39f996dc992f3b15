// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/weights.h"

#include <stdlib.h>
#include <sys/param.h>

#define KEEPS_ALL (HB_MEMBER_KEEPS_TCP | HB_MEMBER_KEEPS_UDP | HB_MEMBER_KEEPS_SYN)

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
	size_t members[ROLE_COUNT];
	size_t healthy[ROLE_COUNT];
	size_t judged_primaries;
	size_t willing; /* neither down nor asking for a drain */
};

static bool path_works(const struct plan_member *planned)
{
	return planned->path.forward && planned->path.resolved;
}

/* Whether a newcomer can take over from the backends that left as it came. */
static bool pool_is_relieved(const struct plan_service *planned, const struct pool *pool)
{
	for (size_t i = 0; i < pool->members.count; i++) {
		const struct member *member = &pool->members.items[i];

		if (member->relief && member->state == MEMBER_UP && member->backend.weight &&
		    path_works(&planned->members.items[i]))
			return true;
	}
	return false;
}

static enum role member_role(const struct member *member, const struct plan_member *planned,
			     bool relieved)
{
	bool in_relief = member->relief && !relieved;

	if (!member->backend.weight || member->drained || member->backend.draining ||
	    (member->removing && !in_relief) || (in_relief && !path_works(planned)))
		return ROLE_NONE;
	if (member->health == HEALTH_DRAINING)
		return ROLE_RELUCTANT;
	if (in_relief && !member->removing)
		return ROLE_WAITING;
	return member->backend.backup ? ROLE_BACKUP : ROLE_PRIMARY;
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
	if (!tally->willing && tally->members[ROLE_RELUCTANT])
		return ROLE(RELUCTANT);
	return ROLE(PRIMARY) | ROLE(BACKUP) | ROLE(WAITING);
}

static uint32_t member_keeps(const struct member *member, const struct service *service,
			     bool ignore_health)
{
	if (member->health != HEALTH_DOWN || ignore_health)
		return KEEPS_ALL;
	return service->on_down == ON_DOWN_KEEP ? HB_MEMBER_KEEPS_TCP : 0;
}

void selection_apply(struct plan_service *planned, const struct service *service,
		     const struct pool *pool)
{
	enum role *roles = mem_alloc(pool->members.count, sizeof(*roles));
	bool relieved = pool_is_relieved(planned, pool);
	struct tally tally = { 0 };
	bool shortage = false;
	unsigned int serving;

	for (size_t i = 0; i < pool->members.count; i++) {
		const struct member *member = &pool->members.items[i];

		roles[i] = member_role(member, &planned->members.items[i], relieved);
		tally.members[roles[i]]++;
		tally.healthy[roles[i]] += member->health == HEALTH_UP;
		tally.willing += roles[i] < ROLE_RELUCTANT && member->health != HEALTH_DOWN;
		tally.judged_primaries +=
			roles[i] == ROLE_PRIMARY && member->health != HEALTH_STARTING;
	}
	serving = roles_serving(service, &tally, &shortage);
	for (size_t i = 0; i < pool->members.count; i++) {
		const struct member *member = &pool->members.items[i];
		bool ignore_health = shortage && service->on_shortage != ON_SHORTAGE_DROP;
		bool serves = serving >> roles[i] & 1 &&
			      (shortage ? ignore_health : member->health == HEALTH_UP);

		planned->members.items[i].weight =
			serves ? member->backend.weight * (shortage ? RAMP_STEPS : member->ramp)
			       : 0;
		planned->members.items[i].keeps = member_keeps(member, service, ignore_health);
		/* Not merely for want of a first result. */
		planned->shortage |=
			shortage && roles[i] != ROLE_NONE && member->health != HEALTH_STARTING;
	}
	free(roles);
}

void selection_rank(struct plan_service *planned, const struct service *service,
		    const struct pool *pool)
{
	const struct plan_member *members = planned->members.items;

	/*
	 * A list of hops has one family. Only a replacement of all backends can mix them, for a
	 * while.
	 */
	if (!service->second_chance || !members ||
	    members->address.family != members[planned->members.count - 1].address.family)
		return;
	planned->head.flags |= HB_SERVICE_HOPS;
	for (size_t i = 0; i < pool->members.count; i++) {
		const struct member *member = &pool->members.items[i];
		struct plan_member *ranked = &planned->members.items[i];
		bool answers = member->health == HEALTH_UP || member->health == HEALTH_DRAINING;

		ranked->path.flags |= HB_PATH_HOPS;
		ranked->rank_weight =
			ranked->keeps ? member->backend.weight * TABLE_WEIGHT_SCALE : 0;
		ranked->standing = answers ? STANDING_KEEPS : STANDING_DOUBTFUL;
		if (ranked->weight)
			ranked->standing = STANDING_TAKES;
	}
}
