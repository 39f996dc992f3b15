// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/overlay.h"
#include "models.h"

static void wait_ms(struct model *model, int64_t ms)
{
	now_ms += ms;
	settle(model);
}

static json_t *overlay_of(const struct model *model)
{
	return overlay_between(&model->file->config, &model->running);
}

TEST(status_follows_health_and_says_since_when)
{
	struct model *model = model_of(WEB TWO_BACKENDS);
	int64_t start = now_ms;

	assert_pool(model, "web", "10.0.0.1 starting, 10.0.0.2 starting");
	now_ms += SECOND;
	set_health(model, "US");
	assert_pool(model, "web", "10.0.0.1 up, 10.0.0.2 starting");
	assert_int_equal(web_backend(model, "10.0.0.1")->since, now_ms);
	assert_int_equal(web_backend(model, "10.0.0.2")->since, start);
	set_health(model, "DR");
	assert_pool(model, "web", "10.0.0.1 down, 10.0.0.2 draining");
	shared_release(model);
}

TEST(a_copy_is_independent_and_outlives_its_original)
{
	struct model *original = model_of(UNCHECKED_WEB TWO_BACKENDS);
	struct model *copy = shared_hold(original);

	change_web(&copy, edit_backends_drain, "'10.0.0.1'");
	change_web(&copy, edit_backends_remove, "'10.0.0.2'");
	assert_pool(original, "web", "10.0.0.1 up, 10.0.0.2 up");
	assert_int_equal(original->drains.count, 0);
	shared_release(original);
	change(&copy, edit_reset, "{}");
	assert_pool(copy, "web", "10.0.0.1 draining, 10.0.0.2 up");
	shared_release(copy);
}

TEST(a_backend_that_returns_from_a_drain_needs_a_new_check)
{
	struct model *model = model_of(WEB TWO_BACKENDS);

	set_health(model, "UD");
	change_web(&model, edit_backends_drain, "'10.0.0.1', '10.0.0.2'");
	assert_pool(model, "web", "10.0.0.1 draining, 10.0.0.2 draining");
	now_ms += MINUTE;
	change_web(&model, edit_backends_enable, "'10.0.0.1', '10.0.0.2'");
	assert_pool(model, "web", "10.0.0.1 starting, 10.0.0.2 down");
	assert_int_equal(web_backend(model, "10.0.0.1")->awaited_ms, now_ms);
	shared_release(model);
}

TEST(a_drain_outlasts_its_backends_absence_for_thirty_days)
{
	struct model *model = model_of(UNCHECKED_WEB TWO_BACKENDS);
	int64_t drained_at = now_ms;

	change_web(&model, edit_backends_drain, "'10.0.0.1', '10.0.0.2'");
	change_web(&model, edit_backends_replace, "'10.0.0.1'");
	wait_ms(model, 29 * DAY);
	assert_pool(model, "web", "10.0.0.1 draining");
	change_web(&model, edit_backends_add, "'10.0.0.2'");
	assert_pool(model, "web", "10.0.0.1 draining, 10.0.0.2 draining");
	assert_int_equal(web_backend(model, "10.0.0.2")->since, drained_at);
	change_web(&model, edit_backends_replace, "'10.0.0.1'");
	wait_ms(model, 2 * DAY);
	change_web(&model, edit_backends_add, "'10.0.0.2'");
	assert_pool(model, "web", "10.0.0.1 draining, 10.0.0.2 up");
	shared_release(model);
}

TEST(a_removed_backend_stays_until_drain_timeout)
{
	struct model *model = model_of(UNCHECKED_WEB "    drain_timeout: 1m\n" TWO_BACKENDS);

	change_web(&model, edit_backends_remove, "'10.0.0.1'");
	wait_ms(model, MINUTE - 1);
	assert_pool(model, "web", "10.0.0.1 removing, 10.0.0.2 up");
	wait_ms(model, 1);
	assert_pool(model, "web", "10.0.0.2 up");
	shared_release(model);
}

TEST(a_replacement_is_a_handover_that_outlasts_drain_timeout)
{
	struct model *model = model_of(WEB TWO_BACKENDS);

	change_web(&model, edit_backends_replace, "'10.0.0.2', '10.0.0.3'");
	wait_ms(model, DAY);
	assert_pool(model, "web", "10.0.0.1 removing*, 10.0.0.2 starting, 10.0.0.3 starting*");
	change(&model, edit_backends_finish, "[['web', '10.0.0.1']]");
	assert_pool(model, "web", "10.0.0.1 removing, 10.0.0.2 starting, 10.0.0.3 starting");
	assert_int_equal(web_backend(model, "10.0.0.1")->remove_at, now_ms + 5 * MINUTE);
	change(&model, edit_backends_finish,
	       "[['web', '10.0.0.1'], ['web', '10.0.0.2'], ['gone', '10.0.0.1']]");
	assert_pool(model, "web", "10.0.0.2 starting, 10.0.0.3 starting");
	shared_release(model);
}

TEST(a_handover_needs_both_sides_in_one_change_and_no_drain)
{
	struct model *model = model_of(UNCHECKED_WEB TWO_BACKENDS);

	change_web(&model, edit_backends_add, "'10.0.0.3'");
	change_web(&model, edit_backends_replace, "'10.0.0.2', '10.0.0.3'");
	assert_pool(model, "web", "10.0.0.1 removing, 10.0.0.2 up, 10.0.0.3 up");
	change_web(&model, edit_backends_drain, "'10.0.0.2'");
	change_web(&model, edit_backends_replace, "'10.0.0.3', '10.0.0.4'");
	assert_pool(model, "web", "10.0.0.1 removing, 10.0.0.2 removing, 10.0.0.3 up, 10.0.0.4 up");
	shared_release(model);
}

TEST(slow_start_takes_even_steps_from_when_a_backend_is_up)
{
	struct model *model = model_of(WEB "    slow_start: 9s\n" TWO_BACKENDS);

	assert_int_equal(model->next_step_at, 0);
	now_ms += MINUTE;
	set_health(model, "US");
	for (uint32_t step = 1; step < RAMP_STEPS; step++) {
		assert_int_equal(model->next_step_at, now_ms + SECOND);
		wait_ms(model, SECOND - 1);
		assert_int_equal(web_backend(model, "10.0.0.1")->ramp, step);
		wait_ms(model, 1);
	}
	assert_int_equal(web_backend(model, "10.0.0.1")->ramp, RAMP_STEPS);
	assert_int_equal(model->next_step_at, 0);
	/* A clock that is set back must not hold the weight down. */
	wait_ms(model, -DAY);
	assert_int_equal(web_backend(model, "10.0.0.1")->ramp, RAMP_STEPS);
	shared_release(model);
}

TEST(health_from_the_last_daemon_is_taken_up_if_it_is_valid)
{
	struct hb_backend_key keys[] = { backend_key("10.0.0.1"), backend_key("10.0.0.2"),
					 backend_key("10.0.0.2:80") };
	struct model *model = model_of(WEB TWO_BACKENDS);

	model_recall(model, "web", &keys[0], HEALTH_UP, now_ms - DAY);
	model_recall(model, "web", &keys[1], HEALTH_DRAINING + 1, now_ms);
	model_recall(model, "web", &keys[2], HEALTH_DOWN, now_ms);
	model_recall(model, "other", &keys[1], HEALTH_DOWN, now_ms);
	settle(model);
	assert_pool(model, "web", "10.0.0.1 up, 10.0.0.2 starting");
	assert_int_equal(web_backend(model, "10.0.0.1")->since, now_ms - DAY);
	shared_release(model);
}

TEST(the_source_decides_which_backends_outlast_a_reload)
{
	struct model *model = model_of(UNCHECKED_WEB "    drain_timeout: 0\n" TWO_BACKENDS);

	change_web(&model, edit_backends_add, "{'address': '10.0.0.2', 'weight': 5}, '10.0.0.3'");
	assert_int_equal(web_backend(model, "10.0.0.2")->config.source, BACKEND_FROM_FILE);
	assert_int_equal(web_backend(model, "10.0.0.3")->config.source, BACKEND_FROM_COMMAND);
	assert_json(overlay_of(model), "{'web': {'backends': {'10.0.0.2': {'weight': 5}, "
				       "'10.0.0.3': {'source': 'command'}}}}");
	reload(&model, UNCHECKED_WEB "    drain_timeout: 0\n    backends: [10.0.0.1]\n");
	assert_pool(model, "web", "10.0.0.1 up, 10.0.0.3 up");
	shared_release(model);
}

TEST(a_backend_that_the_file_lists_is_the_files)
{
	struct model *model = model_of(UNCHECKED_WEB "    backends: [10.0.0.1]\n");

	change_web(&model, edit_backends_replace, "'10.0.0.1', '10.0.0.2'");
	assert_json(overlay_of(model),
		    "{'web': {'backends': {'10.0.0.2': {'source': 'command'}}}}");
	reload(&model, UNCHECKED_WEB TWO_BACKENDS);
	assert_json(overlay_of(model), "{}");
	reload(&model, UNCHECKED_WEB "    backends: [10.0.0.1]\n");
	assert_pool(model, "web", "10.0.0.1 up, 10.0.0.2 removing");
	shared_release(model);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(status_follows_health_and_says_since_when),
		cmocka_unit_test(a_copy_is_independent_and_outlives_its_original),
		cmocka_unit_test(a_backend_that_returns_from_a_drain_needs_a_new_check),
		cmocka_unit_test(a_drain_outlasts_its_backends_absence_for_thirty_days),
		cmocka_unit_test(a_removed_backend_stays_until_drain_timeout),
		cmocka_unit_test(a_replacement_is_a_handover_that_outlasts_drain_timeout),
		cmocka_unit_test(a_handover_needs_both_sides_in_one_change_and_no_drain),
		cmocka_unit_test(slow_start_takes_even_steps_from_when_a_backend_is_up),
		cmocka_unit_test(health_from_the_last_daemon_is_taken_up_if_it_is_valid),
		cmocka_unit_test(the_source_decides_which_backends_outlast_a_reload),
		cmocka_unit_test(a_backend_that_the_file_lists_is_the_files),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
