// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/doctor/doctor.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "cli/client.h"
#include "cli/output.h"
#include "cli/receiver/flags.h"
#include "cli/status.h"
#include "config/config.h"

void finding_add(json_t *findings, struct finding finding)
{
	json_t *object;
	json_t *earlier;
	size_t i;

	text_make_printable(finding.problem);
	text_make_printable(finding.fix);
	object = json_pack("{ss ss ss ss ss}", "check", finding.check, "severity",
			   finding.note ? "note" : "problem", "subject", finding.subject, "problem",
			   finding.problem, "fix", finding.fix);
	free(finding.problem);
	free(finding.fix);
	json_array_foreach(findings, i, earlier) {
		if (json_equal(earlier, object)) {
			json_decref(object);
			return;
		}
	}
	json_array_append_new(findings, object);
}

void find_reported(json_t *findings, const char *check, const char *subject, const char *message,
		   char *otherwise)
{
	const char *end = strrchr(message, ';') ?: strchr(message, '\0');

	find(findings, check, subject, mem_format("%.*s", (int)(end - message), message),
	     .fix = mem_format("%s", *end ? end + 1 + (end[1] == ' ') : otherwise));
	free(otherwise);
}

static void print_report(const json_t *report)
{
	char *roles = field_list(report, "roles");
	const json_t *finding;
	size_t i;

	json_array_foreach(json_object_get(report, "findings"), i, finding) {
		printf("%s: %s: %s\n", field_text(finding, "severity"),
		       field_text(finding, "subject"), field_text(finding, "problem"));
		if (*field_text(finding, "fix"))
			printf("  fix: %s\n", field_text(finding, "fix"));
	}
	if (json_is_true(json_object_get(report, "healthy")))
		printf("Nothing was found that stops packets (examined as: %s).\n", roles);
	free(roles);
}

/* Gives 0 if the flag is absent, -1 if it is none of the words, or else 1 + the word's index. */
static int choice_parse(struct invocation *call, const char *flag, const char *const *words,
			const char *listed)
{
	const char *text = flag_text(call, flag);

	for (int i = 0; text && words[i]; i++)
		if (*text && !strcasecmp(text, words[i]))
			return 1 + i;
	return text ? error_set(&call->err, "--%s: \"%.64s\" is not %s", flag, text, listed) : 0;
}

static int expectation_parse(struct invocation *call, struct expectation *expected)
{
	static const char *const protocols[] = { "tcp", "udp", NULL };
	static const uint8_t numbers[] = { 0, IPPROTO_TCP, IPPROTO_UDP };
	int forward = choice_parse(call, "forward", forward_names + 1,
				   "gue, fou, gre, ipip, l2, nat or dnat");
	int protocol = choice_parse(call, "protocol", protocols, "tcp or udp");

	if (forward < 0 || protocol < 0 || receiver_flags_parse(call, &expected->config))
		return -1;
	if (flag_given(call, "port") &&
	    number_parse(flag_text(call, "port"), 1, UINT16_MAX, &expected->port, &call->err))
		return error_prefix(&call->err, "--port");
	expected->forward = forward;
	expected->protocol = numbers[protocol];
	if (!expected->config.vips.count && !hb_forward_is_nat(expected->forward) &&
	    (forward || protocol || expected->port || expected->config.sources.count ||
	     expected->config.ports.count))
		return error_set(&call->err,
				 "the other flags need --vip, or --forward nat or dnat");
	return 0;
}

static json_t *doctor_report(struct receiver_host *host, const json_t *status,
			     const struct expectation *given)
{
	bool nat = hb_forward_is_nat(given->forward);
	bool backend = nat || given->config.vips.count;
	json_t *findings = json_array();
	json_t *roles = json_array();
	const json_t *finding;
	bool healthy = true;
	size_t i;

	array_for_each(receiver, &host->others)
		backend |= receiver_exists(receiver);
	if (json_array_size(json_object_get(status, "interfaces"))) {
		json_array_append_new(roles, json_string("balancer"));
		doctor_examine_balancer(host, status, findings);
	}
	if (backend) {
		json_array_append_new(roles, json_string("backend"));
		(nat ? doctor_examine_nat_backend : doctor_examine_backend)(host, given, findings);
	}
	if (!json_array_size(roles))
		finding_add(
			findings,
			(struct finding){
				"role", "this host",
				mem_format("it has no daemon, no balancer program and no receiver"),
				mem_format("start halbachd, or run \"halbach receiver add\"; for a "
					   "backend without a receiver, run \"halbach doctor --vip "
					   "VIP\", or under NAT \"halbach doctor --forward nat\""),
				false });
	json_array_foreach(findings, i, finding)
		healthy &= !strcmp(field_text(finding, "severity"), "note");
	return json_pack("{sb so so}", "healthy", healthy, "roles", roles, "findings", findings);
}

static enum exit_status doctor_examine(struct invocation *call, const struct expectation *given)
{
	bool absent = false;
	json_t *status = client_call(call, (struct api_call){ "GET", "status", .absent = &absent });
	enum exit_status result = EXIT_FAILED;
	struct receiver_host host;

	if (absent)
		status = status_without_daemon(call);
	if (!status)
		return EXIT_FAILED;
	call->err = (struct error){ "" };
	if (!receiver_host_open(&host, NULL, &call->err)) {
		json_t *report = doctor_report(&host, status, given);

		result = json_is_true(json_object_get(report, "healthy")) ? EXIT_DONE : EXIT_FAILED;
		client_show(call, report, print_report);
	}
	receiver_host_close(&host);
	json_decref(status);
	return result;
}

static enum exit_status doctor_run(struct invocation *call)
{
	struct expectation given = { .port = 0 };
	enum exit_status status =
		expectation_parse(call, &given) ? EXIT_MISUSE : doctor_examine(call, &given);

	receiver_config_free(&given.config);
	return status;
}

static const struct flag doctor_flags[] = {
	{ "vip", "VIP", "on a backend: an address that it should serve", .list = true },
	{ "port", "N", .help = "the port that its server should listen on" },
	{ "protocol", "tcp|udp", .help = "that port's protocol" },
	{ "forward", "MODE", .help = "how the balancers send to it (default: by some tunnel)" },
	{ "from", "ADDRESS", "a balancer that sends to it", .list = true },
	{ "tunnel-port", "N", "the UDP port that they send to", .list = true },
	{ 0 },
};

const struct command doctor_commands[] = {
	{ "doctor", "", "Name what stops packets on this balancer or backend, and the fix",
	  .flags = doctor_flags, .run = doctor_run },
	{ 0 },
};
