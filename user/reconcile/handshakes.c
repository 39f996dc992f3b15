// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/handshakes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Fewer may be a scanner's, or bad luck. */
#define STALLED_MIN 3
/* As for one backend of a service whose others do complete some. */
#define STALLED_ALONE_MIN 8
/*
 * Clients whose second SYN has not helped either are failing, as on one VIP of several, if they are
 * more than one for so many that are served. Mere loss seldom strikes twice.
 */
#define SERVED_PER_RETRY 50
/* A client repeats its SYN within a second, and a flood does not. */
#define FLOOD_MIN 200
#define FLOOD_PER_RETRY 10
/* Any handshake would have completed by then. */
#define PATIENCE_MS 1500
/* A backend is busy after so long with no gap of that length between completed handshakes. */
#define BUSY_MS 10000
#define BUSY_GAP_MS 2500

struct tally {
	uint64_t unanswered; /* since the last one completed */
	uint64_t retried;
	uint64_t active;
};

static bool tally_is_failing(const struct tally *tally, uint64_t least)
{
	return tally->unanswered >= least ||
	       (tally->retried >= STALLED_MIN && tally->retried * SERVED_PER_RETRY > tally->active);
}

/* Gives how many are not excused, and recent. Entries also expire. */
static uint32_t excuse(uint32_t *excused, const struct handshake_counts *counts, bool all)
{
	*excused = all ? counts->opening : MIN(*excused, counts->opening);
	return MIN(counts->opening - *excused, counts->fresh);
}

static bool past_is_failing(const struct handshake_past *past, int64_t now)
{
	return past->failing_since_ms && now - past->failing_since_ms >= PATIENCE_MS;
}

/* A flood explains no outage that began before it, nor why a busy backend completes none. */
static bool past_rules_out_flood(const struct handshake_past *past, int64_t now)
{
	return past_is_failing(past, now) || (past->completed_ms - past->busy_since_ms >= BUSY_MS &&
					      now - past->completed_ms < BUSY_MS);
}

static void past_note_completed(struct handshake_past *past, int64_t now)
{
	if (now - past->completed_ms > BUSY_GAP_MS)
		past->busy_since_ms = now;
	past->completed_ms = now;
}

/* What a backend lost before it was taken out is no news either. */
static bool backend_is_excused(const struct applied_backend *backend,
			       const struct handshake_past *past, bool flood, int64_t now)
{
	return !backend->planned->weight || (flood && !past_rules_out_flood(past, now));
}

static struct handshake_counts service_sum(const struct flow_counts *counts,
					   const struct applied_service *service)
{
	struct handshake_counts sum = { 0 };

	array_for_each(backend, &service->backends) {
		const struct handshake_counts *own = &counts->handshakes[backend->planned->id];

		sum.opening += own->opening;
		sum.retried += backend->planned->weight ? own->retried : 0;
		sum.active += own->active;
		sum.completed |= own->completed;
	}
	return sum;
}

/* While SYNs are left untracked, no handshake is seen to complete. */
static struct handshake_trouble service_judge(struct handshake_history *history,
					      const struct flow_counts *counts,
					      const struct applied_service *service, bool untracked,
					      int64_t now)
{
	struct handshake_counts sum = service_sum(counts, service);
	bool flood = sum.opening >= FLOOD_MIN && sum.retried * FLOOD_PER_RETRY < sum.opening;
	struct tally all = { .retried = sum.retried, .active = sum.active };
	struct handshake_trouble trouble = { .backends = 0 };

	array_for_each(backend, &service->backends) {
		struct handshake_past *past = &history->backends[backend->planned->id];

		all.unanswered +=
			excuse(&past->excused_by_service, &counts->handshakes[backend->planned->id],
			       sum.completed || untracked ||
				       backend_is_excused(backend, past, flood, now));
	}
	array_for_each(backend, &service->backends) {
		const struct handshake_counts *own = &counts->handshakes[backend->planned->id];
		struct handshake_past *past = &history->backends[backend->planned->id];
		struct tally tally = {
			excuse(&past->excused, own,
			       own->completed || untracked || (flood && sum.completed) ||
				       backend_is_excused(backend, past, flood, now)),
			own->retried, own->active
		};
		bool failing = tally_is_failing(&tally, STALLED_ALONE_MIN) ||
			       (tally_is_failing(&all, STALLED_MIN) &&
				(tally.unanswered || tally.retried));

		if (own->completed)
			past_note_completed(past, now);
		past->failing_since_ms =
			failing && backend->planned->weight ? past->failing_since_ms ?: now : 0;
		if (!past_is_failing(past, now))
			continue;
		if (!trouble.backends++)
			trouble.backend = backend->key;
		trouble.stalled += MAX(tally.unanswered, tally.retried);
	}
	if (flood && !trouble.backends)
		trouble = (struct handshake_trouble){ .stalled = sum.opening, .flood = true };
	memcpy(trouble.service, service->name, sizeof(trouble.service));
	return trouble;
}

static void troubles_destroy(void *troubles)
{
	free(((struct handshake_troubles *)troubles)->items);
}

const struct handshake_troubles *handshakes_judge(struct handshake_history *history,
						  const struct flow_counts *counts,
						  const struct applied_services *services,
						  bool flooded, int64_t now)
{
	struct handshake_troubles *troubles = shared_new(sizeof(*troubles), troubles_destroy);

	array_for_each(service, services) {
		struct handshake_trouble trouble =
			service_judge(history, counts, service, flooded, now);

		if (trouble.stalled)
			*array_push(troubles) = trouble;
	}
	return troubles;
}
