// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/backend_list.h"
#include "config/diff.h"
#include "config/json.h"
#include "config/overlay.h"
#include "config/validate.h"
#include "unit.h"

#define WEB "services:\n  web:\n    vips: 192.0.2.10\n    ports: 80\n"

static void parse(struct config *config, const char *text)
{
	struct buffer buffer = buffer_of(text);
	struct error err;

	config_init(config);
	if (config_parse(config, "f.yaml", &buffer, &err))
		fail_msg("%s", err.text);
}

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

static void assert_same(const struct config *a, const struct config *b)
{
	json_t *lines = json_array();

	diff_describe_config(a, b, lines);
	if (json_array_size(lines))
		fail_msg("%s", json_string_value(json_array_get(lines, 0)));
	json_decref(lines);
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
		  "e: &e [*d,*d,*d,*d,*d,*d,*d,*d,*d,*d]\nf: &f [*e,*e,*e,*e,*e,*e,*e,*e,*e,*e]\n",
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

TEST(files_as_people_save_them_mean_the_same)
{
	static const char *const variants[] = {
		"\xef\xbb\xbfservices:\r\n  web:\r\n    vips: [\"2001:DB8:0::1\"]\r\n    ports: "
		"[\"80\", 90 - 99]\r\n"
		"    forward: IPIP\r\n    tracking: No\r\n    drain_timeout: 1m 30s\r\n"
		"    backends: [{address: 10.0.0.2, weight: '7'}, 10.0.0.1]\r\n...\r\n",
		"{\"services\": {\"web\": {\"vips\": [\"2001:db8::1\"], \"ports\": [80, "
		"\"90-99\"], \"forward\": \"ipip\", "
		"\"tracking\": false, \"drain_timeout\": \"1.5m\", \"backends\": [\"10.0.0.1\", "
		"{\"address\": \"10.0.0.2\", \"weight\": 7}]}}}",
		"---\nservices:\n  web:\n    <<: &shared {forward: ipip, tracking: off, ports: "
		"1}\n    vips: 2001:db8::1\n"
		"    ports: [80, 90-99]\n    drain_timeout: 90s\n    backends:\n    - 10.0.0.1 # "
		"first\n    - address: 10.0.0.2\n      weight: 7\n---\n",
	};
	struct config clean;

	parse(&clean,
	      "services:\n  web: {vips: '2001:db8::1', ports: [80, 90-99], forward: ipip, "
	      "tracking: false,\n"
	      "    drain_timeout: 90s, backends: [10.0.0.1, {address: 10.0.0.2, weight: 7}]}\n");
	assert_int_equal(clean.services.items[0].drain_timeout_ms, 90000);
	assert_int_equal(clean.services.items[0].backends.items[1].weight, 7);
	for (size_t i = 0; i < ARRAY_SIZE(variants); i++) {
		struct config config;

		parse(&config, variants[i]);
		assert_same(&clean, &config);
		config_free(&config);
	}
	config_free(&clean);
}

TEST(what_has_one_obvious_meaning_is_accepted)
{
	static const char *const pairs[][2] = {
		{ "services: {a: {vips: [192.0.2.1/32, '2001:db8::1/128'], ports: 1}}",
		  "services: {a: {vips: [192.0.2.1, '2001:db8::1'], ports: 1}}" },
		{ "source: 10.0.0.1/32, 2001:db8::1/128", "source: [10.0.0.1, '2001:db8::1']" },
		{ WEB "    backends: 10.0.0.1/32, 10.0.0.2,",
		  WEB "    backends: [10.0.0.1, 10.0.0.2]" },
		{ WEB "    backends:\n    - 10.0.0.1,10.0.0.2\n    - {address: 10.0.0.3/32, "
		      "weight: 1_000}",
		  WEB "    backends: [10.0.0.1, 10.0.0.2, {address: 10.0.0.3, weight: 1000}]" },
		{ WEB "  a:\n    vips: 192.0.2.1 , 192.0.2.2\n    ports: 80,443, 10_000 - 60_000",
		  WEB "  a: {vips: [192.0.2.1, 192.0.2.2], ports: [80, 443, 10000-60000]}" },
		{ WEB "    protocols: tcp, udp", WEB "    protocols: [tcp, udp]" },
		{ WEB "    check:\n      type: http\n      status:\n      - 200, 3xx",
		  WEB "    check: {type: http, status: [200, 300-399]}" },
		{ "interfaces: eth0,eth1", "interfaces: [eth0, eth1]" },
		{ "flows: 3_000_000\nannounce.hold_down: 1_500ms",
		  "flows: 3000000\nannounce.hold_down: 1.5s" },
		{ WEB "    table_size: 1_048_573", WEB "    table_size: 1048573" },
	};
	struct config typed, clean;

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		parse(&typed, pairs[i][0]);
		parse(&clean, pairs[i][1]);
		assert_same(&clean, &typed);
		config_free(&typed);
		config_free(&clean);
	}
	parse(&typed, "interfaces: ['a,b']\nhash_key: 1_0, b\nmetrics: localhost:9465");
	assert_string_equal(typed.interfaces.items[0].text, "a,b");
	assert_string_equal(typed.hash_key.items, "1_0, b");
	config_free(&typed);
}

TEST(a_listener_is_an_address_or_localhost_or_every_address)
{
	static const char *const cases[][2] = { { "LocalHost:9465", "127.0.0.1" },
						{ "[::1]:9465", "::1" },
						{ "0.0.0.0:9465", "0.0.0.0" },
						{ ":9465", "every" },
						{ "*:9465", "every" } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct hb_addr host;
		struct error err;
		uint16_t port;

		assert_int_equal(addr_parse_listener(cases[i][0], &host, &port, &err), 0);
		assert_string_equal(host.family ? addr_text(&host).text : "every", cases[i][1]);
		assert_int_equal(port, 9465);
	}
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

TEST(a_typed_escape_gives_its_byte_and_is_shown_so_that_it_loads_again)
{
	static const char *const cases[][2] = {
		{ "PING\\r\\n", "PING\r\n" },	{ "a\\n\\nb\\t\\n", "a\n\nb\t\n" },
		{ "a\\\\r\\d\\", "a\\r\\d\\" }, { "\\x41\\1012\u00e9", "AA2\u00e9" },
		{ "a\\0\\xFf", "hex:6100ff" },	{ "\\x68ex:", "hex:6865783a" },
		{ "hex:5c72", "hex:5c72" },
	};
	static const char *const bad[] = { "\\x", "\\x4", "\\x4g", "\\400" };
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *value = check_bytes_unescape(cases[i][0], &err);
		json_t *shown = json_pack("{s{s{ss si ss}}}", "services", "a", "vips", "192.0.2.1",
					  "ports", 1, "check.send", value);
		struct config config;
		struct buffer text;
		FILE *file = open_memstream(&text.data, &text.size);

		assert_int_equal(document_write(shown, file, &err), 0);
		fclose(file);
		parse(&config, text.data);
		assert_string_equal(config.services.items[0].check.send.items, cases[i][1]);
		config_free(&config);
		free(text.data);
		json_decref(shown);
		free(value);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_null(check_bytes_unescape(bad[i], &err));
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

static void random_change(struct config *config, uint64_t *seed)
{
	static const char *const names[] = { "web", "no", "123", "1e3", "a.b-c" };
	uint32_t which = random_below(seed, ARRAY_SIZE(names));
	struct hb_backend_key backend = { .address = random_below(seed, 4)
							     ? address_number(random_below(seed, 5))
							     : address("2001:db8::") };
	struct error err;
	struct service *service = config_add(config, names[which], &err);

	if (!service->vips.count) {
		*array_push(&service->vips) = address_number(1000 + which);
		*array_push(&service->ports) =
			(struct port_range){ 80 * (which % 2), which == 1 ? 80 : 65535 };
		service->ports.items[0].last -= which == 3 ? 65000 : 0;
	}
	switch (random_below(seed, 12)) {
	case 0:
		config_remove(config, service);
		break;
	case 1:
		service->tracking = random_below(seed, 3);
		break;
	case 2:
		service->idle_ms[1] = 1000 + random_below(seed, 3) * 59500;
		break;
	case 3:
		service_remove(service, service_add(service, &backend, BACKEND_FROM_COMMAND, &err));
		break;
	default:
		service_add(service, &backend, BACKEND_FROM_COMMAND, &err)->weight =
			100 * random_below(seed, 3);
	}
}

TEST(the_overlay_turns_the_file_into_what_runs)
{
	uint64_t seed = 3;

	for (int round = 0; round < 300; round++) {
		struct config file, running, rebuilt;
		struct error err;
		json_t *overlay;

		config_init(&file);
		for (int i = 0; i < 12; i++)
			random_change(&file, &seed);
		overlay_settle_sources(&file, &file);
		config_copy(&running, &file);
		for (int i = 0; i < 12; i++)
			random_change(&running, &seed);
		overlay_settle_sources(&file, &running);
		overlay = overlay_between(&file, &running);
		config_copy(&rebuilt, &file);
		assert_int_equal(overlay_apply(&rebuilt, overlay, &err), 0);
		assert_same(&running, &rebuilt);
		/* Once the file agrees, nothing is left of it. */
		assert_int_equal(overlay_apply(&rebuilt, overlay, &err), 0);
		json_decref(overlay);
		overlay_settle_sources(&running, &rebuilt);
		overlay = overlay_between(&running, &rebuilt);
		assert_int_equal(json_object_size(overlay), 0);
		json_decref(overlay);
		config_free(&file);
		config_free(&running);
		config_free(&rebuilt);
	}
}

TEST(what_is_shown_loads_again)
{
	uint64_t seed = 4;

	for (int round = 0; round < 100; round++) {
		struct config config, again;
		struct buffer text;
		FILE *file = open_memstream(&text.data, &text.size);
		struct error err;
		json_t *shown;

		parse(&config, "hash_key: \"007: \\\"n\\u00e9\\\" # \\n\"\nannounce: {arp: "
			       "off}\ninterfaces: [\"0x1\"]\n");
		for (int i = 0; i < 20; i++)
			random_change(&config, &seed);
		shown = config_write(&config);
		assert_int_equal(document_write(shown, file, &err), 0);
		fclose(file);
		assert_contains(text.data, "[\"0x1\"]");
		parse(&again, text.data);
		assert_same(&config, &again);
		free(text.data);
		json_decref(shown);
		config_free(&config);
		config_free(&again);
	}
}

TEST(a_list_of_backends_has_several_forms)
{
	static const char *const forms[] = {
		"\xef\xbb\xbf# web\r\n10.0.0.2 7\r\n\r\n10.0.0.1 # first",
		"10.0.0.1/32\n10.0.0.2/32 7\n",
		"# web\r10.0.0.1\r10.0.0.2 7\r",
		"10.0.0.2 7, 10.0.0.1,\n",
		"# web\n- 10.0.0.1\n- {address: 10.0.0.2, weight: 7}\n",
		"[\"10.0.0.1\", {\"address\": \"10.0.0.2\", \"weight\": 7}]",
	};
	struct buffer bad = buffer_of("10.0.0.1\r\n10.0.0.x\n");
	struct service service = { 0 };
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		struct buffer text = buffer_of(forms[i]);

		assert_int_equal(backend_list_parse(&service, "list", &text, &err), 0);
		assert_int_equal(service.backends.count, 2);
		assert_int_equal(service.backends.items[0].weight, 100);
		assert_int_equal(service.backends.items[1].weight, 7);
		service.backends.count = 0;
	}
	assert_int_equal(backend_list_parse(&service, "list", &bad, &err), -1);
	assert_contains(err.text, "list:2: \"10.0.0.x\"");
	free(service.backends.items);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_input_gets_file_line_and_cause),
		cmocka_unit_test(limits_are_named),
		cmocka_unit_test(files_as_people_save_them_mean_the_same),
		cmocka_unit_test(what_has_one_obvious_meaning_is_accepted),
		cmocka_unit_test(a_listener_is_an_address_or_localhost_or_every_address),
		cmocka_unit_test(a_range_counts_as_one_unless_its_vip_has_too_many_to_search),
		cmocka_unit_test(a_typed_escape_gives_its_byte_and_is_shown_so_that_it_loads_again),
		cmocka_unit_test(no_message_or_report_of_change_has_a_secret),
		cmocka_unit_test(the_overlay_turns_the_file_into_what_runs),
		cmocka_unit_test(what_is_shown_loads_again),
		cmocka_unit_test(a_list_of_backends_has_several_forms),
	};

	text_init();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
