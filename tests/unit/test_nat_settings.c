// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "config/backend_list.h"
#include "config/json.h"
#include "config/service_check.h"
#include "health/proxy_header.h"
#include "models.h"

/* A service's settings, in the flow style. */
#define ONE(settings) SERVICES "  web: {vips: 192.0.2.10, " settings "}\n"
#define NAT(settings) ONE("forward: nat, " settings)
#define TUNNELLED "  old: {vips: 192.0.2.11, ports: 80}\n"
#define SIXTEEN(stem)                                                                        \
	stem "1," stem "2," stem "3," stem "4," stem "5," stem "6," stem "7," stem "8," stem \
	     "9," stem "10," stem "11," stem "12," stem "13," stem "14," stem "15," stem "16"

/* The error is "" if the file is valid. */
static struct error parse(struct config *config, const char *text)
{
	struct buffer buffer = buffer_of(text);
	struct error err;

	config_init(config);
	return config_parse(config, "f.yaml", &buffer, &err) ? err : (struct error){ "" };
}

TEST(a_port_can_be_written_in_every_form)
{
	struct config config;

	assert_string_equal(
		parse(&config, NAT("ports: 80, backends: [10.0.0.1:81, '[2001:db8::1]:82', "
				   "{address: 10.0.0.1, port: 83, weight: 5}, "
				   "{address: '2001:db8::1', port: '84'}, "
				   "{address: '10.0.0.1:85', port: 85}, "
				   "{address: 10.0.0.1, port: null}, '10.0.0.2:1, 10.0.0.2:2']"))
			.text,
		"");
	assert_json(backends_write(config.services.items),
		    "['10.0.0.1', '10.0.0.1:81', {'address': '10.0.0.1', 'port': 83, 'weight': 5},"
		    " '10.0.0.1:85', '10.0.0.2:1', '10.0.0.2:2', '[2001:db8::1]:82',"
		    " '[2001:db8::1]:84']");
	config_free(&config);
}

TEST(a_list_may_begin_with_a_bracketed_address)
{
	static const char *const lists[] = {
		"# first\n[2001:db8::1]:80\n10.0.0.1:81\n",
		"[2001:db8::1]:80, 10.0.0.1:81 100",
		"[\"[2001:db8::1]:80\", {\"address\": \"10.0.0.1\", \"port\": 81}]",
		"[10.0.0.1:81, '[2001:db8::1]:80']",
	};

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		struct buffer text = buffer_of(lists[i]);
		struct service service = { 0 };
		struct error err;

		assert_int_equal(backend_list_parse(&service, "list", &text, &err), 0);
		assert_json(backends_write(&service), "['10.0.0.1:81', '[2001:db8::1]:80']");
		free(service.backends.items);
	}
}

TEST(settings_must_suit_the_way_of_forwarding)
{
	static const char *const cases[][2] = {
		{ ONE("ports: 80, backends: 10.0.0.1:81"),
		  "backend 10.0.0.1:81: a port needs forward: nat or dnat; under gue" },
		{ ONE("ports: 80, forward: l2, backend_port: 81"),
		  "f.yaml:3:51: service \"web\": backend_port needs forward: nat or dnat" },
		{ ONE("ports: 80, proxy_protocol: v1"),
		  "proxy_protocol needs forward: nat or dnat" },
		{ NAT("ports: 80, backends: [{address: 10.0.0.1, port: 0}]"), "from 1 to 65535" },
		{ NAT("ports: 80, backends: [{address: 10.0.0.1, prot: 1}]"), "mean \"port\"" },
		{ NAT("ports: 80, backends: [{address: '10.0.0.1:1', port: 2}]"), "give only one" },
		{ NAT("ports: 80, backends: [10.0.0.1:1, {address: 10.0.0.1, port: 1}]"),
		  "backend 10.0.0.1:1 is listed twice" },
		{ WEB "    backends:\n      - [2001:db8::1]:80\n", "in quotes" },
		{ WEB "    backends: [[2001:db8::1]:80]\n", "in quotes" },
		{ NAT("ports: 80, tracking: tcp"), "tracking must be true" },
		{ NAT("ports: 53, protocols: udp, proxy_protocol: v2"), "only tcp" },
		{ NAT("ports: 53, protocols: [tcp, udp], proxy_protocol: v2"), "" },
		{ ONE("ports: 80, forward: dnat, backends: '2001:db8::1'"), "of one family" },
		{ SERVICES "  web: {vips: [192.0.2.10, '2001:db8::1'], ports: 80, forward: dnat}",
		  "of one family" },
		{ NAT("ports: 80, backends: '2001:db8::1'"), "" },
		{ NAT("ports: any, check: http, backends: [10.0.0.1:80, 10.0.0.2]"),
		  "is required" },
		{ NAT("ports: any, check: http, backends: 10.0.0.1:80"), "" },

		{ NAT("ports: 80, backends: 192.0.2.10"), "would loop" },
		{ NAT("ports: 80, backends: 192.0.2.10:81"), "" },
		{ NAT("ports: 80, backends: 192.0.2.10, backend_port: 81"), "" },
		{ NAT("ports: 80-90, backends: 192.0.2.10:81"), "would loop" },
		{ NAT("ports: any, backends: 192.0.2.10:81"), "would loop" },
		{ NAT("ports: 81, backends: 192.0.2.11:80") TUNNELLED, "service \"old\" has that" },
		{ NAT("ports: 81, backends: 192.0.2.11") TUNNELLED, "" },
		{ NAT("ports: 53, protocols: udp, backends: 192.0.2.11:80") TUNNELLED, "" },

		{ NAT("ports: 80") TUNNELLED "source: 192.0.2.10", "" },
		{ NAT("ports: 80") TUNNELLED "source: 192.0.2.11", "is also a VIP" },
		{ NAT("ports: 80") TUNNELLED "nat: {source: 192.0.2.10}", "" },
		{ NAT("ports: 80") TUNNELLED "nat: {source: 192.0.2.11}",
		  "f.yaml:5:1: nat: source: 192.0.2.11 is also a VIP of service \"old\"" },
		{ NAT("ports: 80, backends: 10.0.0.1:1") "nat: {source: 10.0.0.1}",
		  "also a backend" },
		{ "nat: {source: [10.0.0.1, 10.0.0.1]}", "listed twice" },
		{ "nat: {source: '" SIXTEEN("10.0.0.") "," SIXTEEN("fd00::") "'}", "" },
		{ "nat: {source: '" SIXTEEN("10.0.0.") ", 10.0.0.17'}", "limit of 16" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct config config;
		struct error err = parse(&config, cases[i][0]);

		if (*cases[i][1])
			assert_contains(err.text, cases[i][1]);
		else
			assert_string_equal(err.text, "");
		config_free(&config);
	}
}

TEST(a_check_goes_straight_to_the_backends_port)
{
	static const struct {
		const char *file;
		const char *backend;
		enum check_type type;
		uint32_t port;
		enum proxy_protocol header;
	} cases[] = {
		{ NAT("ports: [80, 443]"), "10.0.0.1", CHECK_TCP, 80, PROXY_OFF },
		{ NAT("ports: 80, backend_port: 81"), "10.0.0.1", CHECK_TCP, 81, PROXY_OFF },
		{ NAT("ports: 80, backend_port: 81"), "10.0.0.1:82", CHECK_TCP, 82, PROXY_OFF },
		{ NAT("ports: 80, check: {port: 83}"), "10.0.0.1:82", CHECK_TCP, 83, PROXY_OFF },
		{ NAT("ports: any"), "10.0.0.1", CHECK_PING, 0, PROXY_OFF },
		{ NAT("ports: any"), "10.0.0.1:82", CHECK_TCP, 82, PROXY_OFF },
		{ NAT("ports: 53, protocols: udp"), "10.0.0.1:5353", CHECK_DNS, 5353, PROXY_OFF },
		{ NAT("ports: 80, proxy_protocol: v1"), "10.0.0.1", CHECK_TCP, 80, PROXY_V1 },
		{ NAT("ports: 53, proxy_protocol: v2, check: dns"), "10.0.0.1", CHECK_DNS, 53,
		  PROXY_V2 },
		{ NAT("ports: 53, protocols: [tcp, udp], proxy_protocol: v2"), "10.0.0.1",
		  CHECK_DNS, 53, PROXY_OFF },
		{ NAT("ports: 80, proxy_protocol: v1, check: {proxy_protocol: false}"), "10.0.0.1",
		  CHECK_TCP, 80, PROXY_OFF },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct hb_backend_key key = backend_key(cases[i].backend);
		struct config config;
		struct check check;

		assert_string_equal(parse(&config, cases[i].file).text, "");
		check = check_resolve_for(config.services.items, &key);
		assert_int_equal(check.via, VIA_DIRECT);
		assert_int_equal(check.type, cases[i].type);
		assert_int_equal(check.port, cases[i].port);
		assert_int_equal(check.header, cases[i].header);
		config_free(&config);
	}
}

TEST(proxy_headers_are_as_specified)
{
	static const char v1[] = "PROXY TCP6 2001:db8::1 2001:db8::2 65535 443\r\n";
	static const char v2[] = "\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\x0a\0\0\1\x0a\0\0\2\1\2\1\xbb";
	struct check_bytes header;

	proxy_header_build(
		&header, PROXY_V1,
		&(struct proxy_ends){ address("2001:db8::1"), address("2001:db8::2"), 65535, 443 });
	assert_int_equal(header.size, sizeof(v1) - 1);
	assert_memory_equal(header.data, v1, header.size);
	proxy_header_build(
		&header, PROXY_V2,
		&(struct proxy_ends){ address("10.0.0.1"), address("10.0.0.2"), 258, 443 });
	assert_int_equal(header.size, sizeof(v2) - 1);
	assert_memory_equal(header.data, v2, header.size);
}

TEST(a_bare_address_stands_for_all_its_ports)
{
	struct model *model =
		model_of(NAT_WEB "    backends: [10.0.0.1:80, 10.0.0.1:81, 10.0.0.2:80]\n");

	change(&model, edit_backends_drain, "{'all': true, 'backends': ['10.0.0.1']}");
	assert_pool(model, "web", "10.0.0.1:80 draining, 10.0.0.1:81 draining, 10.0.0.2:80 up");
	change_web(&model, edit_backends_set,
		   "{'address': '10.0.0.1', 'port': 81, 'weight': 1}, "
		   "{'address': '10.0.0.1', 'weight': 2}");
	assert_int_equal(backend_in(model, "web", "10.0.0.1:80")->config.weight, 2);
	assert_int_equal(backend_in(model, "web", "10.0.0.1:81")->config.weight, 1);
	change_web(&model, edit_backends_remove, "'10.0.0.1:81'");
	change_web(&model, edit_backends_enable, "'10.0.0.1'");
	assert_pool(model, "web", "10.0.0.1:80 up, 10.0.0.1:81 removing, 10.0.0.2:80 up");
	change_web(&model, edit_backends_remove, "'10.0.0.1'");
	assert_pool(model, "web", "10.0.0.1:80 removing, 10.0.0.1:81 removing, 10.0.0.2:80 up");
	assert_contains(edit_try(&model, edit_backends_enable,
				 json_of("{'service': 'web', 'backends': ['10.0.0.1']}"))
				.err.text,
			"being removed");
	shared_release(model);
}

TEST(unlisted_backends_do_not_follow_ports_out_of_nat)
{
	struct model *model = model_of(NAT("ports: 80, backends: [10.0.0.1:81, 10.0.0.2]"));

	assert_false(reload(&model, ONE("ports: 80, backends: [10.0.0.1, 10.0.0.2]")).status);
	assert_pool(model, "web", "10.0.0.1 starting, 10.0.0.2 starting");
	shared_release(model);
}

TEST(a_new_instance_leaves_the_primary_alone)
{
	struct model *model = model_of(
		NAT("ports: 80, single_primary: true, check: http, backends: 10.0.0.1:82"));

	set_health(model, "U");
	change_web(&model, edit_backends_add, "'10.0.0.1:81'");
	assert_pool(model, "web", "10.0.0.1:81 starting, 10.0.0.1:82 up");
	shared_release(model);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_port_can_be_written_in_every_form),
		cmocka_unit_test(a_list_may_begin_with_a_bracketed_address),
		cmocka_unit_test(settings_must_suit_the_way_of_forwarding),
		cmocka_unit_test(a_check_goes_straight_to_the_backends_port),
		cmocka_unit_test(proxy_headers_are_as_specified),
		cmocka_unit_test(a_bare_address_stands_for_all_its_ports),
		cmocka_unit_test(unlisted_backends_do_not_follow_ports_out_of_nat),
		cmocka_unit_test(a_new_instance_leaves_the_primary_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
