// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The order in which verdicts reach the tables, and what they do to a model. */
#include "state/verdict_queue.h"

#include "models.h"

static void post(struct verdict_queue *queue, const struct health_verdict *items, size_t count,
		 uint64_t serial)
{
	verdict_queue_post(
		queue, (struct health_verdicts){ mem_copy(items, count, sizeof(*items)), count },
		serial);
}

static const char *next_service(struct verdict_queue *queue, bool only_losses)
{
	struct health_verdicts verdicts = verdict_queue_take(queue, only_losses, &(bool){ false });

	return verdicts.count ? verdicts.items->service : "";
}

TEST(losses_come_first_and_then_the_latest)
{
	static const struct health_verdict verdicts[] = {
		{ "a", .health = HEALTH_UP, .reached_ms = 9 },
		{ "b", .health = HEALTH_UP, .reached_ms = 1 },
		{ "b", .health = HEALTH_DOWN, .reached_ms = 2 },
		{ "c", .health = HEALTH_UP, .reached_ms = 8 },
		{ "d", .health = HEALTH_DRAINING, .reached_ms = 3 },
	};
	struct verdict_queue *queue = verdict_queue_open();

	post(queue, verdicts, ARRAY_SIZE(verdicts), 0);
	assert_true(verdict_queue_has_new_loss(queue));
	assert_string_equal(next_service(queue, true), "d");
	assert_false(verdict_queue_has_new_loss(queue));
	assert_string_equal(next_service(queue, true), "b");
	assert_string_equal(next_service(queue, true), "");
	assert_string_equal(next_service(queue, false), "a");
	assert_false(verdict_queue_is_empty(queue));
	assert_string_equal(next_service(queue, false), "c");
	assert_true(verdict_queue_is_empty(queue));
	verdict_queue_close(queue);
}

TEST(waiting_verdicts_follow_a_rename)
{
	static const struct descent renames[] = { { "a", .to = "x" }, { "b", .to = "a" } };
	static const struct health_verdict verdicts[] = { { "a", .health = HEALTH_UP },
							  { "b", .health = HEALTH_DOWN } };
	struct verdict_queue *queue = verdict_queue_open();
	uint64_t serial;

	post(queue, verdicts, 2, 0);
	assert_string_equal(next_service(queue, false), "b");
	serial = verdict_queue_advance(
		queue, (struct lineage){ mem_copy(renames, 2, sizeof(*renames)), 2 });
	assert_string_equal(next_service(queue, false), "a");
	assert_string_equal(next_service(queue, false), "x");
	post(queue, verdicts, 1, 0);
	assert_string_equal(next_service(queue, false), "x");
	post(queue, verdicts, 1, serial);
	assert_string_equal(next_service(queue, false), "a");
	verdict_queue_close(queue);
}

static bool judge(struct model *model, enum health health, int64_t passed_ms)
{
	struct health_verdict verdict = { "web", backend_key("10.0.0.1"), health,
					  .passed_ms = passed_ms };

	return verdicts_apply(&(struct health_verdicts){ &verdict, 1 }, model);
}

TEST(a_pass_from_before_an_enable_does_not_count)
{
	struct model *model = model_of(WEB TWO_BACKENDS);

	set_health(model, "UU");
	change_web(&model, edit_backends_drain, "'10.0.0.1'");
	now_ms += SECOND;
	change_web(&model, edit_backends_enable, "'10.0.0.1'");
	assert_false(judge(model, HEALTH_UP, now_ms - 1));
	assert_true(judge(model, HEALTH_UP, now_ms));
	assert_pool(model, "web", "10.0.0.1 up, 10.0.0.2 up");
	shared_release(model);
}

TEST(a_backend_that_failed_and_came_back_has_changed)
{
	struct model *before = model_of(WEB TWO_BACKENDS);
	struct health_verdicts verdicts;
	struct model *after;

	set_health(before, "UU");
	after = model_copy(before);
	assert_true(judge(after, HEALTH_DOWN, 0) && judge(after, HEALTH_UP, now_ms));
	verdicts = verdicts_between(before, after);
	assert_int_equal(verdicts.count, 1);
	free(verdicts.items);
	shared_release(before);
	shared_release(after);
}

TEST(the_health_of_a_drained_backend_has_a_time_of_its_own)
{
	struct model *model = model_of(WEB TWO_BACKENDS);
	int64_t drained_at = now_ms;

	change_web(&model, edit_backends_drain, "'10.0.0.1'");
	now_ms += MINUTE;
	assert_true(judge(model, HEALTH_DOWN, 0));
	assert_int_equal(web_backend(model, "10.0.0.1")->since, drained_at);
	assert_int_equal(web_backend(model, "10.0.0.1")->health_since, now_ms);
	shared_release(model);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(losses_come_first_and_then_the_latest),
		cmocka_unit_test(waiting_verdicts_follow_a_rename),
		cmocka_unit_test(a_pass_from_before_an_enable_does_not_count),
		cmocka_unit_test(a_backend_that_failed_and_came_back_has_changed),
		cmocka_unit_test(the_health_of_a_drained_backend_has_a_time_of_its_own),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
