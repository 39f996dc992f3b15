// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What a configuration may not say, and the message for it. */
#include "config/validate.h"
#include "configs.h"

static void assert_refused(const char *text, const char *message)
{
	struct buffer buffer = buffer_of(text);
	struct config config;
	struct error err;

	config_init(&config);
	assert_int_equal(config_parse(&config, "f.yaml", &buffer, &err), -1);
	assert_contains(err.text, message);
	config_free(&config);
}

TEST(bad_input_gets_file_line_and_cause)
{
	static const char *const cases[][2] = {
		{ "", "f.yaml: the file is empty" },
		{ "# nothing\n---\n", "f.yaml: the file is empty" },
		{ "- a\n", "f.yaml:1:1: expected keys with values" },
		{ "service: {}\n",
		  "f.yaml:1:1: unknown key \"service\" (did you mean \"services\"?)" },
		{ WEB "    backends:\n      - {address: 10.0.0.1, wieght: 5}\n",
		  "f.yaml:6:29: service \"web\": unknown key \"wieght\" (did you mean "
		  "\"weight\"?)" },
		{ WEB "    backends: [{adress: 10.0.0.1}]\n", "(did you mean \"address\"?)" },
		{ WEB "    Forward: l2\n", "f.yaml:5:5: service \"web\": unknown key \"Forward\" "
					   "(did you mean \"forward\"?)" },
		{ WEB "    idle: {tpc: 1h}\n", "f.yaml:5:12: service \"web\": idle: unknown key "
					       "\"tpc\" (did you mean \"tcp\"?)" },
		{ WEB "    ports: 81\n", "f.yaml:5:5: repeated key \"ports\"" },
		{ WEB "    backends: [10.0.0.256]\n",
		  "f.yaml:5:16: service \"web\": \"10.0.0.256\" is not an IP address" },
		{ WEB "    backends: [\"10.0.0.1:80\"]\n", "leave out the port" },
		{ WEB "    backends: [127.0.0.1]\n", "is a loopback address" },
		{ WEB "    backends: [10.0.0.1, 10.0.0.1]\n",
		  "f.yaml:5:26: service \"web\": backend 10.0.0.1 is listed twice" },
		{ WEB "    backends: [192.0.2.10]\n",
		  "f.yaml:5:5: service \"web\": backend 192.0.2.10 is also a VIP" },
		{ WEB "    backends: [{address: 10.0.0.1, weight: 65536}]\n", "from 0 to 65535" },
		{ WEB "    backends: [{address: 10.0.0.1, weight: -1}]\n", "from 0 to 65535" },
		{ WEB "    table_size: 65536\n", "f.yaml:5:17: service \"web\": table_size: 65536 "
						 "is not prime (the next prime is 65537)" },
		{ WEB "    table_size: 1048583\n", "to 1048573" },
		{ WEB "    forward: snat\n", "\"snat\" is not one of gue|ipip|l2" },
		{ WEB "    drain_timeout: 30\n", "is not a duration" },
		{ WEB "    idle: {tcp: 13h}\n", "outside the limits of 1s to 12h" },
		{ WEB "    protocols: []\n", "the list is empty" },
		{ WEB "\tforward: l2\n", "(indent with spaces, not tabs)" },
		{ WEB "  www:\n    vips: 192.0.2.10\n    ports: 70-90\n", "clashes with service" },
		{ WEB "  x: {vips: 192.0.2.11}\n",
		  "f.yaml:5:3: service \"x\": \"ports\" is required" },
		{ WEB "source: 10.0.0.1/24\n", "f.yaml:5:9: source: \"10.0.0.1/24\" is not one "
					       "address: the prefix length of one is /32" },
		{ WEB "source: 2001:db8::1/32\n", "the prefix length of one is /128" },
		{ WEB "source: 10.0.0.1/\n", "prefix length" },
		{ WEB "source: 127.0.0.1/32\n", "loopback" },
		{ WEB "    backends: 10.0.0.1, 10.0.0.1/32\n",
		  "f.yaml:5:15: service \"web\": backend 10.0.0.1 is listed twice" },
		{ WEB "    backends: 10.0.0.1,, 10.0.0.2\n", "\"\" is not an IP address" },
		{ WEB "    protocols: tcp, sctp\n",
		  "f.yaml:5:16: service \"web\": protocols: \"sctp\"" },
		{ WEB "    protocols: ','\n", "\"\" is not one of" },
		{ WEB "    forward: gue, l2\n", "is not one of" },
		{ WEB "  x: {vips: 192.0.2.11, ports: '8,080'}\n", "a comma separates values" },
		{ WEB "  x: {vips: 192.0.2.11, ports: 80, 443}\n",
		  "unknown key \"443\" (inside { }, put a list in [ ]" },
		{ "source: 10.0.0.1, 10.0.0.2, 10.0.0.3\n", "limit of 2" },
		{ "flows: _200\n", "not a whole number" },
		{ "flows: 200_\n", "not a whole number" },
		{ "flows: 2__00\n", "not a whole number" },
		{ "flows: 100_000_001\n", "to 100000000" },
		{ "metrics: 9465\n", "write localhost:9465 for this host only" },
		{ "metrics: localhost.example:9465\n", "names are not looked up" },
		{ "metrics: localhost\n", "is not like" },
		{ "metrics: localhost:0\n", "may not be 0" },
		{ "metrics: 10.0.0.1/32:80\n", "not an IP address" },
		{ WEB "  x: {vips: 192.0.2.11, ports: 90-80}\n", "runs backwards" },
		{ WEB "  x: {vips: 192.0.2.11, ports: 0}\n", "is not a port" },
		{ WEB "  \"a b\": {}\n", "f.yaml:5:3: \"a b\" is not a service name" },
		{ WEB "  \"a\\nb\\e\": {}\n", "\"a?b?\" is not a service name" },
		{ WEB "source: 192.0.2.10\n", "f.yaml:5:1: source: 192.0.2.10 is also a VIP" },
		{ WEB "---\nflows: 100\n", "f.yaml:6:1: a second YAML document" },
		{ WEB "# caf\xe9\nflows: 100\n", "f.yaml:5:" },
		{ "hash_key: \"a\\0b\"\n", "NUL" },
		{ "a: &a [*a]\n", "no anchor of this name" },
		{ "a: [[[[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]]]]\n", "limit of 16 levels" },
		{ "a: &a [x,x,x,x,x,x,x,x,x,x]\nb: &b [*a,*a,*a,*a,*a,*a,*a,*a,*a,*a]\n"
		  "c: &c [*b,*b,*b,*b,*b,*b,*b,*b,*b,*b]\nd: &d [*c,*c,*c,*c,*c,*c,*c,*c,*c,*c]\n"
		  "e: &e [*d,*d,*d,*d,*d,*d,*d,*d,*d,*d]\nf: &f [*e,*e,*e,*e,*e,*e,*e,*e,*e,*e]\n"
		  "g: [*f,*f,*f]\n",
		  "limit of 1000000 values" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(cases[i][0], cases[i][1]);
}

static void assert_limit(int services, int backends, const char *message)
{
	struct buffer text;
	FILE *file = open_memstream(&text.data, &text.size);

	fputs("services:\n", file);
	for (int i = 0; i < services; i++) {
		fprintf(file, "  s%05d:\n    vips: 192.0.2.1\n    ports: %d\n    backends:\n", i,
			i + 1);
		for (int j = 0; j < backends; j++)
			fprintf(file, "    - 10.0.%d.%d\n", j / 256, j % 256);
	}
	fclose(file);
	assert_refused(text.data, message);
	free(text.data);
}

TEST(limits_are_named)
{
	assert_limit(4097, 0, "f.yaml:16386:3: more than the limit of 4096 services");
	assert_limit(1, 4097, "limit of 4096 backends in a service");
	assert_limit(8, 4001, "limit of 32000 backends in all");
}

/* With a null message it must be accepted. */
static void assert_ranges(int vips, int ranges, int length, const char *message)
{
	struct config config;
	struct buffer text;
	FILE *file = open_memstream(&text.data, &text.size);

	fputs("services:\n  a:\n    protocols: tcp, udp\n    vips:\n", file);
	for (int i = 0; i < vips; i++)
		fprintf(file, "    - 10.0.%d.%d\n", i / 256, i % 256);
	fputs("    ports:\n", file);
	for (int i = 0; i < ranges; i++)
		fprintf(file, "    - %d-%d\n", i * length + 1, (i + 1) * length);
	fclose(file);
	if (message) {
		assert_refused(text.data, message);
	} else {
		parse(&config, text.data);
		config_free(&config);
	}
	free(text.data);
}

TEST(a_range_counts_as_one_unless_its_vip_has_too_many_to_search)
{
	assert_ranges(256, 128, 500, NULL);
	assert_ranges(256, 129, 500, "limit of 65536 combinations");
	assert_ranges(4, VIP_RANGES_MAX / 2, 7, NULL);
	assert_ranges(1, COMBINATIONS_MAX / 4, 2, NULL);
	assert_ranges(1, VIP_RANGES_MAX / 2 + 1, 4, "10.0.0.0 has more than 16384 port ranges");
	assert_ranges(2, VIP_RANGES_MAX / 2 + 1, 2, "10.0.0.1 has more than 16384 port ranges");
}

#define CHECK WEB "    check:\n      type: tcp\n"

TEST(no_message_or_report_of_change_has_a_secret)
{
	static const char *const cases[][2] = {
		{ WEB "    check: {type: http, path: 'up?t=s3cret'}", "path: must begin with /" },
		{ WEB "    check: {type: http, path: '/up?t=s3cret x'}", "%20" },
		{ WEB "    check: {send:s3cret}", "write \"send: TEXT\"" },
		{ WEB "    check: {sned:s3cret}", "unknown key \"sned:...\"" },
		{ WEB "    check: {expect s3cret}", "write \"expect: TEXT\"" },
		{ WEB "    check: {send: AUTH me,s3cret}",
		  "f.yaml:5:27: service \"web\": check: the text of \"send\" ends at a comma" },
		{ WEB "    check: {send: a,s3cret,s3cret}", "f.yaml:5:28: repeated key" },
		{ WEB "    check:\n      send=s3cret", "write \"send: TEXT\"" },
		{ WEB "    check:\n      send:\u00a0s3cret", "write \"send: TEXT\"" },
		{ WEB "    check:\n      sned:s3cret", "\"sned:...\" is not one of" },
		{ WEB "    check: http path /up?t=s3cret", "is not one of" },
		{ WEB "    backends:\n    - 10.0.0.1\n      check.send s3cret", "f.yaml:6:7" },
		{ CHECK "        send s3cret", "f.yaml:6:13" },
		{ CHECK "      send: hex:s3cret", "hexadecimal" },
		{ CHECK "      send: {s3cret}", "a single value" },
		{ CHECK "      send: *s3cret", "no anchor" },
		{ CHECK "      send: \"\\s3cret\"", "unknown escape" },
		{ CHECK "      path: /s3cret", "\"path\" needs the type http" },
		{ CHECK "      expected: s3cret", "(did you mean \"expect\"?)" },
		{ "{hash_key: a,s3cret}", "ends at a comma" },
		{ "hash_keys3cret: 1", "write \"hash_key: TEXT\"" },
		{ "services: {send-path: {ports: 1}}",
		  "service \"send-path\": \"vips\" is required" },
	};
	json_t *lines = json_array();
	struct config before, after;
	struct error err;
	char *report;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct buffer text = buffer_of(cases[i][0]);

		config_init(&after);
		assert_int_equal(config_parse(&after, "f.yaml", &text, &err), -1);
		assert_contains(err.text, cases[i][1]);
		if (strstr(err.text, "s3cret"))
			fail_msg("%s", err.text);
		config_free(&after);
	}
	parse(&before, WEB "    check: {send: s3cret}");
	parse(&after, WEB "    check: {type: http, path: '/?t=s3cret', expect: s3cret}");
	diff_describe_config(&before, &after, lines);
	report = json_dumps(lines, 0);
	assert_contains(report, "web: check.send changed");
	assert_null(strstr(report, "s3cret"));
	free(report);
	json_decref(lines);
	config_free(&before);
	config_free(&after);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_input_gets_file_line_and_cause),
		cmocka_unit_test(limits_are_named),
		cmocka_unit_test(a_range_counts_as_one_unless_its_vip_has_too_many_to_search),
		cmocka_unit_test(no_message_or_report_of_change_has_a_secret),
	};

	text_init();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
