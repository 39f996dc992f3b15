// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/doctor/doctor.h"

#include <stdlib.h>
#include <string.h>

#include "cli/client.h"
#include "cli/output.h"
#include "cli/status.h"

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

static int vips_parse(struct invocation *call, struct receiver_config *config)
{
	json_t *value;
	size_t i;

	json_array_foreach(json_object_get(call->flags, "vip"), i, value)
		if (addr_parse_unicast(json_string_value(value), array_push(&config->vips),
				       &call->err))
			return error_prefix(&call->err, "--vip");
	receiver_config_normalise(config);
	return 0;
}

static json_t *doctor_report(struct receiver_host *host, const json_t *status,
			     const struct receiver_config *given)
{
	bool backend = given->vips.count;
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
		doctor_examine_backend(host, given, findings);
	}
	if (!json_array_size(roles))
		finding_add(
			findings,
			(struct finding){
				"role", "this host",
				mem_format("it has no daemon, no balancer program and no receiver"),
				mem_format("start halbachd, or run \"halbach receiver up\"; for a "
					   "backend without a receiver, run \"halbach doctor --vip "
					   "VIP\""),
				false });
	json_array_foreach(findings, i, finding)
		healthy &= !strcmp(field_text(finding, "severity"), "note");
	return json_pack("{sb so so}", "healthy", healthy, "roles", roles, "findings", findings);
}

static enum exit_status doctor_examine(struct invocation *call, const struct receiver_config *given)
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
	struct receiver_config given = { 0 };
	enum exit_status status =
		vips_parse(call, &given) ? EXIT_MISUSE : doctor_examine(call, &given);

	receiver_config_free(&given);
	return status;
}

static const struct flag doctor_flags[] = {
	{ "vip", "VIP", "on a backend: an address that it should serve", .list = true },
	{ 0 },
};

const struct command doctor_commands[] = {
	{ "doctor", "", "Name what stops packets on this balancer or backend, and the fix",
	  .flags = doctor_flags, .run = doctor_run },
	{ 0 },
};
