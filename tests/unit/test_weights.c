// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "models.h"
#include "state/weights.h"

#define THREE "    backends: [10.0.0.1, 10.0.0.2, {address: 10.0.0.3, weight: 7}]\n"
#define WITH_BACKUP "    backends: [10.0.0.1, 10.0.0.2, {address: 10.0.0.3, backup: true}]\n"

static struct backend_shares shares_of(const struct model *model, const char *unreachable)
{
	struct backend_shares shares = { 0 };

	array_for_each(backend, &model_pool(model, "web")->backends)
		*array_push(&shares) = (struct backend_share){
			backend,
			.reachable = strcmp(backend_key_text(&backend->key).text, unreachable) != 0
		};
	return shares;
}

/* Each backend's weight, with "/tcp" or "/none" unless it keeps all flows; then any shortage. */
static void assert_weights(const struct model *model, const char *unreachable, const char *expected)
{
	static const char *const kept[] = {
		[KEPT_NONE] = "/none", [KEPT_TCP] = "/tcp", [KEPT_ALL] = ""
	};
	struct backend_shares shares = shares_of(model, unreachable);
	bool shortage = weights_assign(config_find(&model->running, "web"), &shares);
	char text[128] = "";
	int length = 0;

	array_for_each(share, &shares)
		length += snprintf(text + length, sizeof(text) - length, "%s%u%s",
				   length ? " " : "", share->weight, kept[share->kept]);
	snprintf(text + length, sizeof(text) - length, "%s", shortage ? " short" : "");
	assert_string_equal(text, expected);
	free(shares.items);
}

TEST(health_backups_and_shortage_decide_who_serves)
{
	static const char *const cases[][3] = {
		{ WEB THREE, "UUU", "1000 1000 70" },
		{ WEB THREE, "UDS", "1000 0/tcp 0" },
		{ WEB THREE, "URU", "1000 0 70" },
		{ WEB "    on_down: move\n" THREE, "UDU", "1000 0/none 70" },
		/* With no first result yet all serve, and it is no shortage. */
		{ WEB THREE, "SSS", "1000 1000 70" },
		{ WEB THREE, "DDD", "1000 1000 70 short" },
		{ WEB "    on_shortage: drop\n" THREE, "DDD", "0/tcp 0/tcp 0/tcp short" },
		{ WEB "    on_shortage: withdraw\n" THREE, "DDD", "1000 1000 70 short" },
		/* One that asks for a drain is better than one that is down. */
		{ WEB THREE, "DRD", "0 1000 0 short" },
		{ WEB THREE, "DRS", "1000 0 70 short" },
		{ WEB WITH_BACKUP, "UDU", "1000 0/tcp 0" },
		{ WEB WITH_BACKUP, "DDU", "0/tcp 0/tcp 1000" },
		{ WEB "    min_healthy: 2\n" WITH_BACKUP, "UDU", "1000 0/tcp 1000" },
		{ WEB "    min_healthy: 2\n" WITH_BACKUP, "UDD", "1000 1000 1000 short" },
		{ WEB "    min_healthy: 50%\n" THREE, "UUD", "1000 1000 0/tcp" },
		{ WEB "    min_healthy: 50%\n" THREE, "UDD", "1000 1000 70 short" },
		{ WEB "    min_healthy: 50%\n" THREE, "USS", "1000 0 0" },
		{ WEB "    slow_start: 1m\n" THREE, "UDU", "100 0/tcp 7" },
		{ WEB "    slow_start: 1m\n    min_healthy: 3\n" THREE, "UDU",
		  "1000 1000 70 short" },
		{ WEB "    backends: [{address: 10.0.0.1, weight: 0}, 10.0.0.2]\n", "UD",
		  "0 1000 short" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct model *model = model_of(cases[i][0]);

		set_health(model, cases[i][1]);
		assert_weights(model, "", cases[i][2]);
		shared_release(model);
	}
}

TEST(drained_and_removed_backends_do_not_serve_even_in_a_shortage)
{
	struct model *model = model_of(WEB THREE);

	set_health(model, "UUD");
	change_web(&model, edit_backends_drain, "'10.0.0.1'");
	change_web(&model, edit_backends_remove, "'10.0.0.2'");
	assert_weights(model, "", "0 0 70 short");
	shared_release(model);
}

TEST(those_that_leave_serve_until_a_newcomer_is_up_and_reachable)
{
	struct model *model = model_of(WEB TWO_BACKENDS);

	change_web(&model, edit_backends_replace, "'10.0.0.3'");
	set_health(model, "UUS");
	assert_weights(model, "", "1000 1000 0");
	assert_weights(model, "10.0.0.1", "0 1000 0");
	set_health(model, "DDS");
	assert_weights(model, "", "1000 1000 1000 short");
	set_health(model, "UUU");
	assert_weights(model, "10.0.0.3", "1000 1000 0");
	assert_weights(model, "", "0 0 1000");
	shared_release(model);
}

/* The caller frees the items. */
static struct backend_shares hops_of(const struct model *model, bool expected)
{
	const struct service *service = config_find(&model->running, "web");
	struct backend_shares shares = shares_of(model, "");

	weights_assign(service, &shares);
	assert_int_equal(weights_rank_hops(service, &shares), expected);
	return shares;
}

TEST(under_second_chance_whoever_keeps_flows_is_a_hop)
{
	struct model *model = model_of(WEB "    second_chance: true\n" THREE);
	struct backend_shares shares;

	set_health(model, "UUD");
	change_web(&model, edit_backends_drain, "'10.0.0.2'");
	shares = hops_of(model, true);
	assert_int_equal(shares.items[0].standing, STANDING_TAKES);
	assert_int_equal(shares.items[1].standing, STANDING_KEEPS);
	assert_int_equal(shares.items[2].standing, STANDING_DOUBTFUL);
	assert_int_equal(shares.items[1].rank_weight, 1000);
	assert_int_equal(shares.items[2].rank_weight, 70);
	free(shares.items);
	change(&model, edit_service_set, "{'service': 'web', 'settings': {'on_down': 'move'}}");
	shares = hops_of(model, true);
	assert_int_equal(shares.items[2].rank_weight, 0);
	free(shares.items);
	/* The old backends are still there, in the other family. */
	change_web(&model, edit_backends_replace, "'2001:db8::1'");
	free(hops_of(model, false).items);
	shared_release(model);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(health_backups_and_shortage_decide_who_serves),
		cmocka_unit_test(drained_and_removed_backends_do_not_serve_even_in_a_shortage),
		cmocka_unit_test(those_that_leave_serve_until_a_newcomer_is_up_and_reachable),
		cmocka_unit_test(under_second_chance_whoever_keeps_flows_is_a_hop),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
