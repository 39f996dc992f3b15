// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/weights.h"

#include <sys/param.h>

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

/* Whether a newcomer can take over from the backends that left as it came. */
static bool handover_is_complete(const struct backend_shares *shares)
{
	array_for_each(share, shares)
		if (share->state->handover && share->state->status == BACKEND_UP &&
		    share->state->config.weight && share->reachable)
			return true;
	return false;
}

static enum role backend_role(const struct backend_share *share, bool handed_over)
{
	const struct backend_state *backend = share->state;
	bool in_handover = backend->handover && !handed_over;

	if (!backend->config.weight || backend->drained || backend->config.draining ||
	    (backend->removing && !in_handover) || (in_handover && !share->reachable))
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

static enum kept_flows backend_kept_flows(const struct backend_state *backend,
					  const struct service *service, bool ignore_health)
{
	if (backend->health != HEALTH_DOWN || ignore_health)
		return KEPT_ALL;
	return service->on_down == ON_DOWN_KEEP ? KEPT_TCP : KEPT_NONE;
}

static struct tally tally_of(const struct backend_shares *shares, bool handed_over)
{
	struct tally tally = { 0 };

	array_for_each(share, shares) {
		enum role role = backend_role(share, handed_over);
		enum health health = share->state->health;

		tally.backends[role]++;
		tally.healthy[role] += health == HEALTH_UP;
		tally.willing += role < ROLE_RELUCTANT && health != HEALTH_DOWN;
		tally.judged_primaries += role == ROLE_PRIMARY && health != HEALTH_STARTING;
	}
	return tally;
}

bool weights_assign(const struct service *service, struct backend_shares *shares)
{
	bool handed_over = handover_is_complete(shares);
	struct tally tally = tally_of(shares, handed_over);
	bool shortage = false;
	unsigned int serving = roles_serving(service, &tally, &shortage);
	bool ignore_health = shortage && service->on_shortage != ON_SHORTAGE_DROP;
	bool any_judged = false;

	array_for_each(share, shares) {
		const struct backend_state *backend = share->state;
		enum role role = backend_role(share, handed_over);
		bool serves = serving >> role & 1 &&
			      (shortage ? ignore_health : backend->health == HEALTH_UP);

		share->weight =
			serves ? backend->config.weight * (shortage ? RAMP_STEPS : backend->ramp)
			       : 0;
		share->kept = backend_kept_flows(backend, service, ignore_health);
		any_judged |= role != ROLE_NONE && backend->health != HEALTH_STARTING;
	}
	/* Backends that only await their first check are not reported as a shortage. */
	return shortage && any_judged;
}

bool weights_rank_hops(const struct service *service, struct backend_shares *shares)
{
	if (!service->second_chance || !shares->count)
		return false;
	/* A list of hops has one family. Replacing all backends can mix the two for a while. */
	if (shares->items[0].state->key.address.family !=
	    shares->items[shares->count - 1].state->key.address.family)
		return false;
	array_for_each(share, shares) {
		const struct backend_state *backend = share->state;
		bool answers = backend->health == HEALTH_UP || backend->health == HEALTH_DRAINING;

		share->rank_weight =
			share->kept != KEPT_NONE ? backend->config.weight * TABLE_WEIGHT_SCALE : 0;
		share->standing = answers ? STANDING_KEEPS : STANDING_DOUBTFUL;
		if (share->weight)
			share->standing = STANDING_TAKES;
	}
	return true;
}
