// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "state/weights.h"

#include <sys/param.h>

/* In the order in which they are called on. */
enum role {
	ROLE_PRIMARY,
	ROLE_BACKUP,
	ROLE_RELUCTANT, /* its check asks for a drain */
	ROLE_NONE,
	ROLE_COUNT,
};

#define ROLE(name) (1U << ROLE_##name)

struct tally {
	size_t backends[ROLE_COUNT];
	size_t healthy[ROLE_COUNT];
	size_t willing; /* neither down nor asking for a drain */
	size_t judged;
	size_t starting;
	size_t needed; /* by min_healthy */
	bool listed_is_healthy; /* some backend that is not outgoing */
};

static enum role backend_role(const struct backend_share *share, enum handover handover)
{
	const struct backend_state *backend = share->state;
	bool in_handover = backend->handover && handover != HANDOVER_OVER;

	if (!backend->config.weight || backend->drained || backend->config.draining ||
	    (backend->removing && !in_handover) || (in_handover && !share->reachable))
		return ROLE_NONE;
	if (backend->health == HEALTH_DRAINING)
		return ROLE_RELUCTANT;
	return backend->config.backup ? ROLE_BACKUP : ROLE_PRIMARY;
}

static size_t tally_healthy(const struct tally *tally)
{
	return tally->healthy[ROLE_PRIMARY] + tally->healthy[ROLE_BACKUP];
}

static size_t healthy_needed(const struct service *service, size_t primaries)
{
	uint32_t amount = service->min_healthy & ~QUORUM_PERCENT;

	return MAX(service->min_healthy & QUORUM_PERCENT ? howmany(amount * primaries, 100)
							 : amount,
		   1);
}

/*
 * A percentage leaves out backends that are starting, or adding many would cause a shortage. In a
 * handover it is of the old set or of the new one, whichever is smaller, for the same reason.
 */
static struct tally tally_of(const struct service *service, const struct backend_shares *shares,
			     enum handover handover)
{
	struct tally tally = { 0 };
	size_t old_set = 0;
	size_t new_set = 0;

	array_for_each(share, shares) {
		const struct backend_state *backend = share->state;
		enum role role = backend_role(share, handover);
		bool judged = role != ROLE_NONE && backend->health != HEALTH_STARTING;

		tally.backends[role]++;
		tally.healthy[role] += backend->health == HEALTH_UP;
		tally.willing += role < ROLE_RELUCTANT && backend->health != HEALTH_DOWN;
		tally.judged += judged;
		tally.starting += role != ROLE_NONE && !judged;
		tally.listed_is_healthy |=
			judged && backend->health == HEALTH_UP && !backend->removing;
		if (judged && role == ROLE_PRIMARY) {
			old_set += backend->removing || !backend->handover;
			new_set += !backend->removing;
		}
	}
	tally.needed = healthy_needed(service,
				      handover == HANDOVER_OVER ? new_set : MIN(old_set, new_set));
	/* The same change may have raised min_healthy to what only the newcomers can meet. */
	if (handover == HANDOVER_WAITING && tally_healthy(&tally) &&
	    tally_healthy(&tally) + tally.starting >= tally.needed)
		tally.needed = MIN(tally.needed, tally_healthy(&tally));
	return tally;
}

static enum handover handover_judge(const struct service *service,
				    const struct backend_shares *shares)
{
	struct tally listed = tally_of(service, shares, HANDOVER_OVER);
	size_t unreachable = 0; /* newcomers that are up all the same, as under `check: none` */
	bool outgoing = false;
	bool starting = false;
	bool usable = false;

	array_for_each(share, shares) {
		const struct backend_state *backend = share->state;

		outgoing |= backend->handover && backend->removing && backend->config.weight;
		if (!backend->handover || backend_role(share, HANDOVER_OVER) == ROLE_NONE)
			continue;
		starting |= backend->health == HEALTH_STARTING;
		usable |= backend->health == HEALTH_UP && share->reachable;
		unreachable += backend->health == HEALTH_UP && !share->reachable;
	}
	if (!outgoing)
		return HANDOVER_OVER;
	if (starting)
		return HANDOVER_WAITING;
	if (tally_healthy(&listed) - unreachable < listed.needed)
		return HANDOVER_STALLED;
	/* With no check, the first answer of a next hop is the only verdict that there can be. */
	return unreachable && !usable ? HANDOVER_WAITING : HANDOVER_OVER;
}

/* A bit for each role that serves. In a shortage, health does not count within those. */
static unsigned int roles_serving(const struct tally *tally)
{
	if (tally->healthy[ROLE_PRIMARY] >= tally->needed)
		return ROLE(PRIMARY);
	/* Those that ask for a drain do at least answer. */
	if (!tally->willing && tally->backends[ROLE_RELUCTANT])
		return ROLE(RELUCTANT);
	return ROLE(PRIMARY) | ROLE(BACKUP);
}

static enum kept_flows backend_kept_flows(const struct backend_state *backend,
					  const struct service *service, bool ignore_health,
					  unsigned int serving)
{
	if (backend->health == HEALTH_DOWN && !ignore_health)
		return service->on_down == ON_DOWN_KEEP ? KEPT_TCP : KEPT_NONE;
	/* A UDP flow need never end, so it would not return to the primaries by itself. */
	return backend->config.backup && serving == ROLE(PRIMARY) ? KEPT_CONNECTIONS : KEPT_ALL;
}

static void shares_spread(const struct service *service, struct backend_shares *shares,
			  const struct tally *tally, enum handover handover)
{
	bool all_serve = service->on_shortage == ON_SHORTAGE_ALL ||
			 service->on_shortage == ON_SHORTAGE_WITHDRAW;
	bool shortage = tally_healthy(tally) < tally->needed;
	unsigned int serving = roles_serving(tally);

	array_for_each(share, shares) {
		const struct backend_state *backend = share->state;
		/* If the check passes elsewhere, an outgoing one that fails it is likely gone. */
		bool gone = backend->removing && backend->handover &&
			    backend->health == HEALTH_DOWN && tally->listed_is_healthy;
		bool ignore_health = shortage && all_serve && !gone;
		bool serves = serving >> backend_role(share, handover) & 1 &&
			      (shortage ? ignore_health : backend->health == HEALTH_UP);

		share->weight =
			serves ? backend->config.weight * (shortage ? RAMP_STEPS : backend->ramp)
			       : 0;
		share->kept = backend_kept_flows(backend, service, ignore_health, serving);
	}
}

/* Among backends that pass, the lowest wins. Nothing in it depends on who passed first. */
static unsigned int primary_rank(const struct backend_share *share, enum handover handover)
{
	enum role role = backend_role(share, handover);

	return role == ROLE_NONE ? 2 * ROLE_COUNT : share->state->removing * ROLE_COUNT + role;
}

/* One that is drained or removed keeps its connections, unless another passes too. */
static void shares_give_to_primary(struct backend_shares *shares, enum handover handover)
{
	struct backend_share *primary = NULL;

	array_for_each(share, shares)
		if (share->state->health == HEALTH_UP &&
		    (!primary || primary_rank(share, handover) < primary_rank(primary, handover)))
			primary = share;
	array_for_each(share, shares) {
		/* A primary is starting for a moment when its drain ends. */
		bool keeps = primary ? share == primary : share->state->health == HEALTH_STARTING;

		share->weight = 0;
		share->kept = keeps ? KEPT_ALL : KEPT_NONE;
	}
	if (primary && backend_role(primary, handover) != ROLE_NONE)
		primary->weight = primary->state->config.weight * RAMP_STEPS;
}

struct weighing weights_assign(const struct service *service, struct backend_shares *shares)
{
	enum handover handover = handover_judge(service, shares);
	struct tally tally = tally_of(service, shares, handover);
	size_t healthy = tally_healthy(&tally);

	if (service->single_primary)
		shares_give_to_primary(shares, handover);
	else
		shares_spread(service, shares, &tally, handover);
	return (struct weighing){
		/* Backends that only await their first check are not reported as a shortage. */
		.shortage = healthy < tally.needed && tally.judged,
		.undecided = healthy < tally.needed && healthy + tally.starting >= tally.needed,
		.handover = handover,
	};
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
