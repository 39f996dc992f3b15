// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* When handshakes count as failing, from what one sweep after another finds. */
#include "hosts.h"
#include "reconcile/handshakes.h"

struct watch {
	struct applied_state *applied;
	struct handshake_history history;
	struct flow_counts counts;
	int64_t now;
	bool stale; /* every entry is */
};

static const struct handshake_counts busy = { .active = 100, .completed = true };
static const struct handshake_counts none;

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

static void watch_free(struct watch *watch)
{
	shared_release(watch->applied);
	free(watch);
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
			watch->counts.handshakes[1 + i].fresh =
				watch->stale ? 0 : steps[i].opening + opening;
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
		{ { 20, 0, 0, 100, true }, { 20, 0, 0, 100, true }, 0, false },
		/* Some clients try again: a few on a lossy network, or all of a small VIP's. */
		{ { 5, 0, 1, 100, true }, busy, 0, false },
		{ { 5, 0, 5, 100, true }, { 5, 0, 5, 100, true }, 2, false },
		/* A flood alone, and one that hides an outage. */
		{ { .opening = 1000 }, { .opening = 1000 }, 0, true },
		{ { 1000, 0, 10, 0, false }, { 1000, 0, 10, 0, false }, 2, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct watch *watch = watch_new();
		struct handshake_trouble trouble = after(watch, cases[i].first, cases[i].second);

		assert_int_equal(trouble.backends, cases[i].failing);
		assert_int_equal(trouble.flood, cases[i].flood);
		assert_int_equal(after(watch, busy, busy).backends, 0);
		/* Nor do the old entries count again once the clients have gone. */
		assert_int_equal(after(watch, none, none).backends, 0);
		watch_free(watch);
	}
}

TEST(a_few_strays_are_forgotten_before_an_alert_would_fire)
{
	struct watch *watch = watch_new();

	after(watch, (struct handshake_counts){ .opening = 1 }, none);
	watch->stale = true;
	assert_int_equal(after(watch, none, none).backends, 0);
	watch_free(watch);
}

TEST(an_outage_does_not_turn_into_a_flood_however_impatient_its_clients)
{
	for (uint32_t rate = 10; rate <= 1000; rate *= 100) {
		const struct handshake_counts attempts = { .opening = rate };
		struct watch *watch = watch_new();

		/* At the higher rate, only its past tells. */
		for (int round = 0; rate > 10 && round < 4; round++)
			after(watch, busy, busy);
		for (int round = 0; round < 20; round++)
			assert_int_equal(after(watch, attempts, attempts).backends, 2);
		watch_free(watch);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_pattern_has_its_verdict_and_service_ends_a_failure),
		cmocka_unit_test(a_few_strays_are_forgotten_before_an_alert_would_fire),
		cmocka_unit_test(
			an_outage_does_not_turn_into_a_flood_however_impatient_its_clients),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
