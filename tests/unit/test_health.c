// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/json.h"
#include "config/service_check.h"
#include "health/dns_ping.h"
#include "health/matcher.h"
#include "unit.h"

/*
 * Results are p(ass), f(ail), d(rain) and ?; healths are s(tarting), U(p), D(own) and (draini)N(g).
 */
static void assert_course(const char *results, const char *expected)
{
	struct rise_fall rise_fall = { .health = HEALTH_STARTING };
	char course[32] = "";

	for (size_t i = 0; results[i]; i++) {
		enum health before = rise_fall.health;
		bool changed = rise_fall_note(&rise_fall,
					      strcspn("pfd?", (char[]){ results[i], 0 }), 2, 3);

		assert_int_equal(changed, rise_fall.health != before);
		course[i] = "sUDN"[rise_fall.health];
	}
	assert_string_equal(course, expected);
}

TEST(rise_and_fall)
{
	assert_course("p", "U");
	assert_course("ffffp", "ssDDU");
	assert_course("pffpffpfff", "UUUUUUUUUD");
	assert_course("pfffpfpp", "UUUDDDDU");
	assert_course("pf??f????f", "UUUUUUUUUD");
	assert_course("????", "ssss");
	assert_course("pdpdppdfff", "UNNNNUNNND");
}

TEST(the_matcher_agrees_with_a_search_of_the_whole)
{
	static char text[20000];
	uint64_t seed = 5;
	int found = 0;

	for (int round = 0; round < 200; round++) {
		size_t size = 1 + random_below(&seed, sizeof(text));
		char wanted[20] = "";
		struct matcher *matcher;

		for (size_t i = 0; i < size; i++)
			text[i] = "ab"[random_below(&seed, 2)];
		for (size_t i = 8 + random_below(&seed, 11); i--;)
			wanted[i] = "ab"[random_below(&seed, 2)];
		matcher = matcher_new(wanted);
		for (size_t at = 0, piece; at < size; at += piece) {
			piece = 1 + random_below(&seed, round % 2 ? 5 : size - at);
			matcher_feed(matcher, text + at, piece < size - at ? piece : size - at);
		}
		assert_int_equal(matcher->found,
				 memmem(text, size, wanted, strlen(wanted)) != NULL);
		found += matcher->found;
		free(matcher);
	}
	assert_in_range(found, 20, 180);
}

TEST(a_dns_request_is_as_rfc_1035_has_it)
{
	static const char expected[] = "\0\x18\x12\x34\1\0\0\1\0\0\0\0\0\0\1a\4test\0\0\x1c\0\1";
	struct check_bytes request;

	dns_request(&request, 0x1234, "a.test. aaaa", true);
	assert_int_equal(request.size, sizeof(expected) - 1);
	assert_memory_equal(request.data, expected, request.size);
}

TEST(every_ping_has_a_right_checksum)
{
	for (uint32_t id = 0; id <= UINT16_MAX; id++) {
		struct check_bytes request;
		uint32_t sum = 0;

		ping_request(&request, id, false);
		for (size_t i = 0; i < request.size; i += 2)
			sum += request.data[i] << 8 | request.data[i + 1];
		assert_int_equal((sum & 0xffff) + (sum >> 16), 0xffff);
	}
}

TEST(answers_of_any_shape_are_read_within_bounds)
{
	uint64_t seed = 6;

	for (int round = 0; round < 20000; round++) {
		size_t size = random_below(&seed, 70);
		uint8_t *answer = mem_alloc(size, 1);

		for (size_t i = 0; i < size; i++)
			answer[i] = random_next(&seed);
		if (size < 8 || answer[0] != 0x12)
			assert_non_null(dns_judge(answer, size, 0x1234, NULL));
		assert_false(ping_is_reply(answer, size, 0x1234, round % 2));
		free(answer);
	}
}

static int parse_service(const char *settings, struct config *config, struct error *err)
{
	char *yaml = mem_format("services:\n  web: {vips: 192.0.2.10, %s}\n", settings);
	int result;

	config_init(config);
	result = config_parse(config, "f.yaml", &(struct buffer){ yaml, strlen(yaml) }, err);
	free(yaml);
	return result;
}

TEST(the_default_check_suits_the_service)
{
	static const struct {
		const char *settings;
		enum check_type type;
		uint32_t port;
	} cases[] = {
		{ "ports: [443, 80]", CHECK_TCP, 443 },
		{ "ports: 8000-8100, protocols: [udp, tcp]", CHECK_TCP, 8000 },
		{ "ports: any", CHECK_PING, 0 },
		{ "ports: any, check: {port: 22}", CHECK_TCP, 22 },
		{ "ports: 53, protocols: udp, check: DNS", CHECK_DNS, 53 },
		{ "ports: 53, protocols: udp", CHECK_DNS, 53 },
		{ "ports: [853, 53], protocols: [tcp, udp]", CHECK_DNS, 53 },
		{ "ports: 53", CHECK_TCP, 53 },
		{ "ports: 53, protocols: [tcp, udp], check: {send: hi}", CHECK_TCP, 53 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct config config;
		struct error err;

		assert_int_equal(parse_service(cases[i].settings, &config, &err), 0);
		assert_int_equal(check_resolve(config.services.items).type, cases[i].type);
		assert_int_equal(check_resolve(config.services.items).port, cases[i].port);
		config_free(&config);
	}
}

TEST(bad_checks_are_refused)
{
	static const char *const cases[][2] = {
		{ "ports: 54, protocols: udp", "a UDP-only service must choose" },
		{ "ports: 80, check: {path: /up}",
		  "f.yaml:2:38: service \"web\": check: \"path\" needs the type http" },
		{ "ports: any, check: http", "\"port\" is required" },
		{ "ports: 53, check: udp", "needs \"send\"" },
		{ "ports: 80, check: {type: http, path: up}", "must begin with /" },
		{ "ports: 80, check: {type: http, path: \"/a\\r\\nb\"}", "must begin with /" },
		{ "ports: 80, check: {type: http, host: \"a/b\"}", "is not a host name" },
		{ "ports: 80, check: {type: http, status: 99}", "is not an HTTP status" },
		{ "ports: 80, check: {type: https, ca_file: ca.pem}", "not an absolute path" },
		{ "ports: 80, check: {send: \"hex:0\"}", "pairs of hexadecimal digits" },
		{ "ports: 80, check: {type: dns, query: a..b}", "is not a domain name" },
		{ "ports: 80, check: {type: dns, query: a B}", "is not one of A," },
		{ "ports: 80, check: {intervall: 1s}", "did you mean \"interval\"" },
		{ "ports: 80, check: {fall: 0}", "from 1 to 100" },
		{ "ports: 80, min_healthy: 101%", "percentage" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct config config;
		struct error err;

		assert_int_equal(parse_service(cases[i][0], &config, &err), -1);
		assert_contains(err.text, cases[i][1]);
		config_free(&config);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rise_and_fall),
		cmocka_unit_test(the_matcher_agrees_with_a_search_of_the_whole),
		cmocka_unit_test(a_dns_request_is_as_rfc_1035_has_it),
		cmocka_unit_test(every_ping_has_a_right_checksum),
		cmocka_unit_test(answers_of_any_shape_are_read_within_bounds),
		cmocka_unit_test(the_default_check_suits_the_service),
		cmocka_unit_test(bad_checks_are_refused),
	};

	text_init();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
