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

/* Each backend's weight, with what it keeps unless that is all; then any shortage and handover. */
static void assert_weights(const struct model *model, const char *unreachable, const char *expected)
{
	static const char *const kept[] = { [KEPT_NONE] = "/none",
					    [KEPT_TCP] = "/tcp",
					    [KEPT_CONNECTIONS] = "/conn",
					    [KEPT_ALL] = "" };
	static const char *const handovers[] = { [HANDOVER_OVER] = "",
						 [HANDOVER_WAITING] = " waiting",
						 [HANDOVER_STALLED] = " stalled" };
	struct backend_shares shares = shares_of(model, unreachable);
	struct weighing weighing = weights_assign(config_find(&model->running, "web"), &shares);
	char text[128] = "";
	int length = 0;

	array_for_each(share, &shares)
		length += snprintf(text + length, sizeof(text) - length, "%s%u%s",
				   length ? " " : "", share->weight, kept[share->kept]);
	snprintf(text + length, sizeof(text) - length, "%s%s", weighing.shortage ? " short" : "",
		 handovers[weighing.handover]);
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
		{ WEB WITH_BACKUP, "UDU", "1000 0/tcp 0/conn" },
		/* It may have got UDP flows while all were starting. */
		{ WEB WITH_BACKUP, "SSS", "1000 1000 1000" },
		{ WEB WITH_BACKUP, "USS", "1000 0 0/conn" },
		{ WEB "    min_healthy: 2\n    on_shortage: drop\n" WITH_BACKUP, "DDU",
		  "0/tcp 0/tcp 0 short" },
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

#define NEW_PAIR "'10.0.0.3', '10.0.0.4'"

TEST(outgoing_backends_serve_until_the_verdicts_and_then_only_against_a_shortage)
{
	/* Settings, what replaces 10.0.0.1 and 10.0.0.2, the health of all, and the result. */
	static const char *const cases[][4] = {
		{ "", NEW_PAIR, "UUSS", "1000 1000 0 0 waiting" },
		{ "", NEW_PAIR, "UUUS", "1000 1000 1000 0 waiting" },
		{ "", NEW_PAIR, "UUUD", "0 0 1000 0/tcp" },
		{ "", NEW_PAIR, "UURD", "1000 1000 0 0/tcp stalled" },
		{ "", NEW_PAIR, "DDSS", "1000 1000 1000 1000 short waiting" },
		{ "", NEW_PAIR, "DDDD", "1000 1000 1000 1000 short stalled" },
		{ "", "'10.0.0.2', '10.0.0.3'", "UUD", "0 1000 0/tcp" },
		{ "", "{'address': '10.0.0.3', 'weight': 0}", "UUS", "1000 1000 0 stalled" },
		{ "", "'10.0.0.3', {'address': '10.0.0.4', 'backup': true}", "UUDU",
		  "0 0 0/tcp 1000" },
		{ "min_healthy: 2", NEW_PAIR, "UUUD", "1000 1000 1000 0/tcp stalled" },
		{ "min_healthy: 2", NEW_PAIR, "UUUU", "0 0 1000 1000" },
		{ "min_healthy: 2", NEW_PAIR, "DDUD", "0/tcp 0/tcp 1000 1000 short stalled" },
		{ "min_healthy: 100%", NEW_PAIR ", '10.0.0.5'", "UUDDD",
		  "1000 1000 0/tcp 0/tcp 0/tcp stalled" },
		{ "min_healthy: 100%", "'10.0.0.3'", "UDD", "1000 0/tcp 0/tcp stalled" },
		{ "min_healthy: 3", NEW_PAIR ", '10.0.0.5'", "UUSSS", "1000 1000 0 0 0 waiting" },
		{ "min_healthy: 3", NEW_PAIR, "UUSD", "1000 1000 0 0/tcp waiting" },
		{ "min_healthy: 4", NEW_PAIR, "UUSD", "1000 1000 1000 1000 short waiting" },
		{ "on_shortage: drop", NEW_PAIR, "UDDD", "1000 0/tcp 0/tcp 0/tcp stalled" },
		{ "slow_start: 1m", NEW_PAIR, "UUUS", "1000 1000 100 0 waiting" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *yaml = mem_format(WEB "    %s\n" TWO_BACKENDS, cases[i][0]);
		char *request = mem_format("{'service': 'web', 'backends': [%s]}", cases[i][1]);
		struct model *model = model_of(yaml);

		change(&model, edit_backends_replace, request);
		set_health(model, cases[i][2]);
		assert_weights(model, "", cases[i][3]);
		shared_release(model);
		free(request);
		free(yaml);
	}
}

TEST(a_backend_that_cannot_be_reached_has_no_part_in_a_handover)
{
	struct model *model = model_of(UNCHECKED_WEB TWO_BACKENDS);

	change_web(&model, edit_backends_replace, "'10.0.0.2', '10.0.0.3'");
	assert_weights(model, "10.0.0.3", "1000 1000 0 waiting");
	assert_weights(model, "", "0 1000 1000");
	change_web(&model, edit_backends_replace, "'10.0.0.3'");
	assert_weights(model, "10.0.0.3", "1000 1000 0 stalled");
	change_web(&model, edit_backends_drain, "'10.0.0.3'");
	assert_weights(model, "10.0.0.1", "0 1000 0 stalled");
	shared_release(model);
}

static struct model *with_a_bad_newcomer(void)
{
	struct model *model = model_of(WEB "    on_shortage: drop\n" TWO_BACKENDS);

	change_web(&model, edit_backends_replace, "'10.0.0.3'");
	set_health(model, "UUD");
	return model;
}

TEST(taking_a_bad_newcomer_out_again_is_no_outage)
{
	static const struct {
		edit_function edit;
		const char *backends;
		const char *expected;
	} cases[] = {
		{ edit_backends_drain, "'10.0.0.3'", "1000 1000 0/tcp stalled" },
		{ edit_backends_remove, "'10.0.0.3'", "1000 1000 0/tcp stalled" },
		{ edit_backends_replace, "'10.0.0.4'", "1000 1000 0/tcp 0 waiting" },
		{ edit_backends_replace, "'10.0.0.1', '10.0.0.2'", "1000 1000 0/tcp" },
		/* These are meant. */
		{ edit_backends_replace, "", "0 0 0/tcp" },
		{ edit_backends_remove, "'10.0.0.1', '10.0.0.2'", "0 0 0/tcp short" },
		{ edit_backends_drain, "'10.0.0.1'", "0 1000 0/tcp stalled" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct model *model = with_a_bad_newcomer();
		char *request =
			mem_format("{'service': 'web', 'allow_empty': true, 'backends': [%s]}",
				   cases[i].backends);

		change(&model, cases[i].edit, request);
		assert_weights(model, "", cases[i].expected);
		shared_release(model);
		free(request);
	}
}

#define PRIMARY WEB "    single_primary: true\n    check: http\n"

TEST(a_single_primary_has_all_connections)
{
	static const char *const cases[][3] = {
		{ PRIMARY THREE, "RUD", "0/none 1000 0/none" },
		{ PRIMARY THREE, "SUS", "0/none 1000 0/none" },
		{ PRIMARY THREE, "RRD", "0/none 0/none 0/none short" },
		{ PRIMARY THREE, "SSS", "0 0 0" },
		{ PRIMARY THREE, "RUU", "0/none 1000 0/none" },
		{ PRIMARY WITH_BACKUP, "RRU", "0/none 0/none 1000" },
		{ PRIMARY "    backends: [{address: 10.0.0.1, backup: true}, 10.0.0.2]\n", "UU",
		  "0/none 1000" },
		{ PRIMARY "    backends: [{address: 10.0.0.1, state: draining}, 10.0.0.2]\n", "UR",
		  "0 0/none short" },
		{ PRIMARY "    backends: [{address: 10.0.0.1, weight: 0}, 10.0.0.2]\n", "UU",
		  "0/none 1000" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct model *model = model_of(cases[i][0]);

		set_health(model, cases[i][1]);
		assert_weights(model, "", cases[i][2]);
		shared_release(model);
	}
}

TEST(a_replaced_primary_serves_until_a_listed_backend_passes)
{
	struct model *model = model_of(PRIMARY TWO_BACKENDS);

	change_web(&model, edit_backends_replace, "'10.0.0.2', '10.0.0.3'");
	set_health(model, "URS");
	assert_weights(model, "", "1000 0/none 0/none waiting");
	set_health(model, "UUS");
	assert_weights(model, "", "0/none 1000 0/none waiting");
	set_health(model, "URR");
	assert_weights(model, "", "1000 0/none 0/none stalled");
	set_health(model, "RRR");
	assert_weights(model, "", "0/none 0/none 0/none short stalled");
	set_health(model, "RRU");
	assert_weights(model, "", "0/none 0/none 1000");
	shared_release(model);
}

TEST(what_contradicts_a_single_primary_is_refused)
{
	static const char *const cases[][2] = {
		{ "'check': 'none'", "only the primary passes" },
		{ "'check': 'auto'", "only the primary passes" },
		{ "'check': 'ping'", "only the primary passes" },
		{ "'check': {'drain_status': 503}", "drain_status" },
		{ "'on_shortage': 'all'", "on_shortage" },
		{ "'on_shortage': 'withdraw'", "on_shortage" },
		{ "'on_shortage': 'drop'", "on_shortage" },
		{ "'on_down': 'keep'", "on_down" },
		{ "'min_healthy': 2", "min_healthy" },
		{ "'min_healthy': '1%'", "min_healthy" },
		{ "'slow_start': '1s'", "slow_start" },
		{ "'second_chance': true", "second_chance" },
	};
	struct model *model = model_of(WEB "    check: http\n" TWO_BACKENDS);

	change(&model, edit_service_set,
	       "{'service': 'web', 'settings': {'single_primary': true}}");
	assert_int_equal(reload(&model, WEB "    check: http\n" THREE).status, 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *request = mem_format("{'service': 'web', 'settings': {%s}}", cases[i][0]);
		struct edit_result result = edit_try(&model, edit_service_set, json_of(request));

		assert_int_equal(result.status, -1);
		assert_contains(result.err.text, "single_primary: ");
		assert_contains(result.err.text, cases[i][1]);
		free(request);
	}
	shared_release(model);
}

static json_t *random_list(uint64_t *seed)
{
	json_t *list = json_array();

	for (uint32_t number = 1; number <= 6; number++)
		if (random_below(seed, 2) || (number == 6 && !json_array_size(list)))
			json_array_append_new(list, json_pack("{so si sb}", "address",
							      json_sprintf("10.0.0.%u", number),
							      "weight", random_below(seed, 5),
							      "backup", !random_below(seed, 4)));
	return json_pack("{ss so}", "service", "web", "backends", list);
}

/* Compares with a balancer that has the same list and health, and no past. */
static enum handover assert_like_a_fresh_one(const struct model *model, const char *yaml,
					     json_t *list)
{
	struct backend_shares shares = shares_of(model, "");
	struct weighing weighing = weights_assign(config_find(&model->running, "web"), &shares);
	struct model *fresh = model_of(yaml);
	struct backend_shares expected;
	bool shortage;
	size_t at = 0;

	assert_int_equal(edit_try(&fresh, edit_backends_add, list).status, 0);
	array_for_each(backend, &model_pool(fresh, "web")->backends)
		backend->health = pool_find(model_pool(model, "web"), &backend->key)->health;
	expected = shares_of(fresh, "");
	shortage = weights_assign(config_find(&fresh->running, "web"), &expected).shortage;
	/* Under `on_shortage: drop`, nobody has a weight in a shortage. */
	array_for_each(share, &expected)
		if (weighing.handover == HANDOVER_STALLED)
			assert_int_equal(share->weight, 0);
	assert_true(shortage || !weighing.shortage || weighing.handover == HANDOVER_STALLED);
	array_for_each(share, &shares)
		if (weighing.handover == HANDOVER_OVER)
			assert_int_equal(share->weight,
					 share->state->removing ? 0 : expected.items[at++].weight);
	free(expected.items);
	free(shares.items);
	shared_release(fresh);
	return weighing.handover;
}

TEST(after_any_replacements_the_same_list_gives_the_same_weights_or_a_shortage)
{
	static const char *const quorums[] = { "1", "2", "3", "50%", "100%" };
	size_t seen[HANDOVER_STALLED + 1] = { 0 };
	uint64_t seed = 7;

	for (size_t round = 0; round < 100; round++) {
		char *yaml = mem_format(WEB "    on_shortage: drop\n    min_healthy: %s\n",
					quorums[round % ARRAY_SIZE(quorums)]);
		struct model *model = model_of(yaml);

		for (int step = 0; step < 8; step++) {
			json_t *list = random_list(&seed);

			assert_int_equal(
				edit_try(&model, edit_backends_replace, json_incref(list)).status,
				0);
			array_for_each(backend, &model_pool(model, "web")->backends)
				backend->health = random_below(&seed, 2)
							  ? HEALTH_UP
							  : HEALTH_UP + random_below(&seed, 3);
			settle(model);
			seen[assert_like_a_fresh_one(model, yaml, list)]++;
		}
		shared_release(model);
		free(yaml);
	}
	assert_true(seen[HANDOVER_OVER] > 100 && seen[HANDOVER_STALLED] > 100);
	assert_int_equal(seen[HANDOVER_WAITING], 0);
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
		cmocka_unit_test(
			outgoing_backends_serve_until_the_verdicts_and_then_only_against_a_shortage),
		cmocka_unit_test(a_backend_that_cannot_be_reached_has_no_part_in_a_handover),
		cmocka_unit_test(taking_a_bad_newcomer_out_again_is_no_outage),
		cmocka_unit_test(
			after_any_replacements_the_same_list_gives_the_same_weights_or_a_shortage),
		cmocka_unit_test(a_single_primary_has_all_connections),
		cmocka_unit_test(a_replaced_primary_serves_until_a_listed_backend_passes),
		cmocka_unit_test(what_contradicts_a_single_primary_is_refused),
		cmocka_unit_test(under_second_chance_whoever_keeps_flows_is_a_hop),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
