// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* When handshakes count as failing, from what one sweep after another finds. */
#include "hosts.h"
#include "reconcile/handshakes.h"

struct watch {
	struct applied_state *applied;
	struct handshake_history history;
	struct flow_counts counts;
	int64_t now;
};

/* Of web's two backends, whose ids are 1 and 2. */
static struct watch *watch_new(void)
{
	struct model *model = model_of(WEB "    backends: [10.0.0.1, 10.0.0.2]\n");
	struct watch *watch = mem_alloc(1, sizeof(*watch));

	set_health(model, "UU");
	watch->applied = planned(host_for(model));
	shared_release(model);
	for (uint32_t i = 0; i < 2; i++)
		watch->applied->plan.services.items[0].backends.items[i].id = 1 + i;
	return watch;
}

/* After four sweeps, in each of which the backends' opening entries grow by so many. */
static struct handshake_trouble after(struct watch *watch, struct handshake_counts first,
				      struct handshake_counts second)
{
	const struct handshake_counts steps[] = { first, second };
	struct handshake_trouble last = { .backends = 0 };

	for (int sweep = 0; sweep < 4; sweep++) {
		const struct handshake_troubles *troubles;

		for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
			uint32_t opening = watch->counts.handshakes[1 + i].opening;

			watch->counts.handshakes[1 + i] = steps[i];
			watch->counts.handshakes[1 + i].opening += opening;
		}
		troubles = handshakes_judge(&watch->history, &watch->counts,
					    &watch->applied->services, false, watch->now += 1000);
		last = troubles->count ? troubles->items[0]
				       : (struct handshake_trouble){ .backends = 0 };
		shared_release(troubles);
	}
	return last;
}

TEST(each_pattern_has_its_verdict_and_service_ends_a_failure)
{
	static const struct handshake_counts busy = { .active = 100, .completed = true };
	const struct {
		struct handshake_counts first;
		struct handshake_counts second;
		uint32_t failing;
		bool flood;
	} cases[] = {
		/* None completes. */
		{ { .opening = 1 }, { .opening = 1 }, 2, false },
		/* None does at one backend. */
		{ { .opening = 5 }, busy, 1, false },
		/* A scanner beside clients. */
		{ { .opening = 1 }, busy, 0, false },
		{ { 20, 0, 100, true }, { 20, 0, 100, true }, 0, false },
		/* Some clients try again: a few on a lossy network, or many. */
		{ { 5, 5, 100, true }, busy, 0, false },
		{ { 50, 50, 100, true }, { 50, 50, 100, true }, 2, false },
		/* A flood alone, and one that hides an outage. */
		{ { .opening = 1000 }, { .opening = 1000 }, 0, true },
		{ { 1000, 10, 0, false }, { 1000, 10, 0, false }, 2, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct watch *watch = watch_new();
		struct handshake_trouble trouble = after(watch, cases[i].first, cases[i].second);

		assert_int_equal(trouble.backends, cases[i].failing);
		assert_int_equal(trouble.flood, cases[i].flood);
		assert_int_equal(after(watch, busy, busy).backends, 0);
		/* Nor do the old entries count again once the clients have gone. */
		assert_int_equal(
			after(watch, (struct handshake_counts){ 0 }, (struct handshake_counts){ 0 })
				.backends,
			0);
		shared_release(watch->applied);
		free(watch);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_pattern_has_its_verdict_and_service_ends_a_failure),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
