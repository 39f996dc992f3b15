// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>

#include "hosts.h"

#define HELD "announce: {hold_down: 10s}\n"
#define WITHDRAWS "    on_shortage: withdraw\n"

/* Replaces `readiness` by the next judgement, and frees the host. Gives the balancer's state. */
static enum vip_state judge(struct readiness *readiness, struct applied_state *applied, bool linked)
{
	struct readiness before = *readiness;

	planned(applied);
	*readiness = readiness_judge(&before, applied->model, &applied->plan, &applied->services,
				     linked, applied->net.fetching);
	free(before.vips.items);
	shared_release(applied);
	return readiness->state;
}

static enum vip_state judge_health(struct readiness *readiness, struct model *model,
				   const char *health)
{
	set_health(model, health);
	return judge(readiness, host_for(model), true);
}

static enum vip_state judge_fetching(struct readiness *readiness, struct model *model,
				     bool fetching)
{
	struct applied_state *applied;

	set_health(model, "UU");
	applied = host_for(model);
	applied->net.fetching = fetching;
	return judge(readiness, applied, true);
}

TEST(fetching_delays_joining_but_never_causes_leaving)
{
	struct model *model = model_of(WEB TWO_BACKENDS);
	struct readiness readiness = { 0 };

	assert_int_equal(judge_fetching(&readiness, model, true), VIP_FETCHING);
	assert_int_equal(judge_fetching(&readiness, model, true), VIP_FETCHING);
	assert_int_equal(judge_fetching(&readiness, model, false), VIP_READY);
	assert_int_equal(judge_fetching(&readiness, model, true), VIP_READY);
	free(readiness.vips.items);
	shared_release(model);
}

TEST(first_checks_delay_joining_but_never_cause_leaving)
{
	struct model *model = model_of(WEB TWO_BACKENDS);
	struct readiness readiness = { 0 };

	assert_int_equal(judge_health(&readiness, model, "US"), VIP_STARTING);
	assert_int_equal(judge_health(&readiness, model, "UD"), VIP_READY);
	assert_int_equal(judge_health(&readiness, model, "SD"), VIP_READY);
	assert_int_equal(judge_health(&readiness, model, "DD"), VIP_READY);
	change(&model, edit_service_add,
	       "{'service': 'new', 'settings': {'vips': '192.0.2.11', 'ports': 80, 'backends': "
	       "'10.0.0.1'}}");
	assert_int_equal(judge_health(&readiness, model, "UU"), VIP_READY);
	assert_int_equal(readiness.vips.items[1].state, VIP_STARTING);
	free(readiness.vips.items);
	shared_release(model);
}

TEST(a_vip_that_recovers_is_held_down_afresh_after_each_failure)
{
	struct model *model = model_of(HELD WEB WITHDRAWS TWO_BACKENDS);
	struct readiness readiness = { 0 };

	assert_int_equal(judge_health(&readiness, model, "UU"), VIP_READY);
	for (int flap = 0; flap < 2; flap++) {
		assert_int_equal(judge_health(&readiness, model, "DD"), VIP_SHORTAGE);
		assert_int_equal(judge_health(&readiness, model, "UD"), VIP_HELD_DOWN);
		now_ms += 10 * SECOND - 1;
		assert_int_equal(judge_health(&readiness, model, "UD"), VIP_HELD_DOWN);
		assert_int_equal(readiness.due_ms, now_ms + 1);
	}
	now_ms += 1;
	assert_int_equal(judge_health(&readiness, model, "UD"), VIP_READY);
	assert_int_equal(readiness.due_ms, 0);
	free(readiness.vips.items);
	shared_release(model);
}

TEST(a_lost_link_is_held_against_a_vip_but_a_command_is_not)
{
	struct model *model = model_of(HELD UNCHECKED_WEB TWO_BACKENDS);
	struct readiness readiness = { 0 };

	assert_int_equal(judge(&readiness, host_for(model), true), VIP_READY);
	change(&model, edit_withdraw, "{}");
	assert_int_equal(judge(&readiness, host_for(model), false), VIP_WITHDRAWN);
	change(&model, edit_announce, "{}");
	assert_int_equal(judge(&readiness, host_for(model), true), VIP_READY);
	assert_int_equal(judge(&readiness, host_for(model), false), VIP_NO_LINK);
	assert_int_equal(judge(&readiness, host_for(model), true), VIP_HELD_DOWN);
	free(readiness.vips.items);
	shared_release(model);
}

TEST(services_that_share_a_vip_are_judged_together)
{
	static const struct {
		const char *file;
		enum vip_state state;
	} cases[] = {
		{ UNCHECKED_WEB, VIP_EMPTY },
		{ UNCHECKED_WEB "    backends: 10.0.0.9\n", VIP_UNREACHABLE },
		{ UNCHECKED_WEB TWO_BACKENDS "  b: {vips: 192.0.2.10, ports: 1}\n", VIP_READY },
		{ UNCHECKED_WEB TWO_BACKENDS "  b: {vips: 192.0.2.11, ports: 1}\n", VIP_READY },
		{ UNCHECKED_WEB TWO_BACKENDS
		  "  b: {vips: 192.0.2.10, ports: 1, check: none, backends: 10.0.0.9}\n",
		  VIP_READY },
		{ UNCHECKED_WEB TWO_BACKENDS
		  "  b: {vips: 192.0.2.11, ports: 1, check: none, backends: 10.0.0.9}\n",
		  VIP_UNREACHABLE },
		{ UNCHECKED_WEB TWO_BACKENDS
		  "  b: {vips: 192.0.2.10, ports: 1, backends: 10.0.0.1}\n",
		  VIP_STARTING },
	};
	struct hb_addr unrouted = address("10.0.0.9");

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct applied_state *applied = host_of(cases[i].file);
		struct readiness readiness = { 0 };

		array_for_each(route, &applied->net.backends)
			route->error = addr_equal(&route->destination, &unrouted) ? ENETUNREACH : 0;
		assert_int_equal(judge(&readiness, applied, true), cases[i].state);
		free(readiness.vips.items);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fetching_delays_joining_but_never_causes_leaving),
		cmocka_unit_test(first_checks_delay_joining_but_never_cause_leaving),
		cmocka_unit_test(a_vip_that_recovers_is_held_down_afresh_after_each_failure),
		cmocka_unit_test(a_lost_link_is_held_against_a_vip_but_a_command_is_not),
		cmocka_unit_test(services_that_share_a_vip_are_judged_together),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
