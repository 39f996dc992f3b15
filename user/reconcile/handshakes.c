// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reconcile/handshakes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Fewer may be a scanner's, or bad luck. */
#define STALLED_MIN 3
/* As for one backend of a service whose others do complete some. */
#define STALLED_ALONE_MIN 8
/* Clients that try again are failing if they are more than one for so many that are served. */
#define SERVED_PER_RETRY 4
/* A client repeats its SYN within a second, and a flood does not. */
#define FLOOD_MIN 200
#define FLOOD_PER_RETRY 10
/* Any handshake would have completed by then. */
#define PATIENCE_MS 1500

struct tally {
	uint64_t unanswered; /* since the last one completed */
	uint64_t retried;
	uint64_t active;
};

static bool tally_is_failing(const struct tally *tally, uint64_t least)
{
	return (tally->unanswered >= least) ||
	       (tally->retried >= STALLED_MIN && tally->retried * SERVED_PER_RETRY > tally->active);
}

/* Gives how many are not excused. Entries also expire. */
static uint32_t excuse(uint32_t *excused, uint32_t opening, bool all)
{
	*excused = all ? opening : MIN(*excused, opening);
	return opening - *excused;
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

/* What a backend lost before it was taken out is no news, so all of that is excused. */
static struct handshake_trouble service_judge(struct handshake_history *history,
					      const struct flow_counts *counts,
					      const struct applied_service *service, bool flooded,
					      int64_t now)
{
	struct handshake_counts sum = service_sum(counts, service);
	bool flood = sum.opening >= FLOOD_MIN && sum.retried * FLOOD_PER_RETRY < sum.opening;
	struct tally all = { .retried = sum.retried, .active = sum.active };
	struct handshake_trouble trouble = { .backends = 0 };

	flooded |= flood;
	array_for_each(backend, &service->backends)
		all.unanswered +=
			excuse(&history->backends[backend->planned->id].excused_by_service,
			       counts->handshakes[backend->planned->id].opening,
			       sum.completed || flooded || !backend->planned->weight);
	array_for_each(backend, &service->backends) {
		const struct handshake_counts *own = &counts->handshakes[backend->planned->id];
		typeof(&history->backends[0]) past = &history->backends[backend->planned->id];
		struct tally tally = { excuse(&past->excused, own->opening,
					      own->completed || flooded ||
						      !backend->planned->weight),
				       own->retried, own->active };
		bool failing = tally_is_failing(&tally, STALLED_ALONE_MIN) ||
			       (tally_is_failing(&all, STALLED_MIN) &&
				(tally.unanswered || tally.retried));

		past->failing_since_ms =
			failing && backend->planned->weight ? past->failing_since_ms ?: now : 0;
		if (!past->failing_since_ms || now - past->failing_since_ms < PATIENCE_MS)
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
