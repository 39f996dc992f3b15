// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `halbach receiver`: readies a backend. It acts on the host itself, with no daemon. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output.h"
#include "cli/receiver/report.h"
#include "receiver/change.h"
#include "util/clock.h"
#include "util/file.h"

#define GUE_PORT 6080
#define MTU_MIN 576

/* Receivers on different devices share VIPs and sysctls, and start side by side at boot. */
#define LOCK_PATH "/run/halbach-receiver.lock"
#define LOCK_WAIT_MS 30000
#define LOCK_RETRY_MS 10

struct job {
	const char *device;
	struct receiver_config config;
	bool save;
	struct receiver_host host;
	struct receiver_unit unit;
};

static int vip_parse(const char *text, struct receiver_config *config, struct error *err)
{
	return addr_parse_unicast(text, array_push(&config->vips), err);
}

static int source_parse(const char *text, struct receiver_config *config, struct error *err)
{
	struct receiver_source *source = array_push(&config->sources);

	return addr_parse_prefix(text, &source->prefix, &source->length, err);
}

static int port_parse(const char *text, struct receiver_config *config, struct error *err)
{
	return number_parse(text, 1, UINT16_MAX, array_push(&config->ports), err);
}

static int config_parse(struct invocation *call, struct receiver_config *config)
{
	static const struct {
		const char *flag;
		size_t limit;
		int (*parse)(const char *text, struct receiver_config *config, struct error *err);
	} lists[] = {
		{ "vip", RECEIVER_VIPS_MAX, vip_parse },
		{ "from", RECEIVER_SOURCES_MAX, source_parse },
		{ "tunnel-port", RX_PORTS_MAX, port_parse },
	};

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		json_t *values = json_object_get(call->flags, lists[i].flag);
		json_t *value;
		size_t index;

		if (json_array_size(values) > lists[i].limit)
			return error_set(&call->err, "--%s: more than the limit of %zu",
					 lists[i].flag, lists[i].limit);
		json_array_foreach(values, index, value)
			if (lists[i].parse(json_string_value(value), config, &call->err))
				return error_prefix(&call->err, "--%s", lists[i].flag);
	}
	if (flag_given(call, "mtu") &&
	    number_parse(flag_text(call, "mtu"), MTU_MIN, UINT16_MAX, &config->mtu, &call->err))
		return error_prefix(&call->err, "--mtu");
	if (!config->vips.count)
		return error_set(&call->err, "--vip needs an address");
	if (!config->ports.count)
		*array_push(&config->ports) = GUE_PORT;
	receiver_config_normalise(config);
	return 0;
}

static int device_require(const struct job *job, struct error *err)
{
	struct suggestion suggestion = { .typed = job->device };

	if (job->host.link)
		return 0;
	array_for_each(link, &job->host.links)
		suggestion_consider(&suggestion, link->name);
	return error_set(err, "there is no device \"%.64s\"%s", job->device,
			 suggestion_text(&suggestion).text);
}

static int host_change(struct job *job, struct error *err)
{
	struct receiver_host *host = &job->host;

	if (!host->link)
		return 0;
	if (job->config.vips.count ? receiver_up(host, &job->config, err)
				   : receiver_down(host, err))
		return error_prefix(err, "%s", job->device);
	/* The report says which VIPs are on lo. */
	return addresses_read(host->netlink, &host->addresses, err);
}

/* The unit is written first, because it is easier to put back than the host if the other fails. */
static int unit_and_host_change(struct job *job, struct receiver_unit wanted, struct error *err)
{
	bool differs = !receiver_unit_equal(&job->unit, &wanted);
	struct error ignored;

	if ((differs && receiver_unit_write(job->device, &wanted, err)) || host_change(job, err)) {
		if (differs)
			receiver_unit_write(job->device, &job->unit, &ignored);
		free(wanted.text);
		return -1;
	}
	free(job->unit.text);
	job->unit = wanted;
	job->host.changed |= differs;
	return 0;
}

static int job_up(struct job *job, struct error *err)
{
	struct receiver_unit unit;

	if (device_require(job, err))
		return -1;
	if (!job->save)
		return host_change(job, err);
	if (receiver_unit_compose(job->device, &job->config, &unit, err))
		return -1;
	return unit_and_host_change(job, unit, err);
}

/* A unit can outlive its device. */
static int job_down(struct job *job, struct error *err)
{
	if (!job->unit.text && device_require(job, err))
		return -1;
	return unit_and_host_change(job, (struct receiver_unit){ 0 }, err);
}

static int job_status(struct job *job, struct error *err)
{
	return device_require(job, err);
}

/* Locks out other receiver commands, and blocks Ctrl-C, until this process ends. */
static int host_lock(struct error *err)
{
	int64_t deadline = clock_ms() + LOCK_WAIT_MS;
	struct error cause;
	sigset_t signals;

	while (file_lock(LOCK_PATH, &cause) < 0) {
		if (errno == EACCES)
			return error_set(err, "%s (run this as root)", cause.text);
		if (errno != EWOULDBLOCK || clock_ms() > deadline)
			return error_set(err, "%s", cause.text);
		clock_sleep_ms(LOCK_RETRY_MS);
	}
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return 0;
}

static int job_report(struct invocation *call, const struct job *job, bool changes)
{
	json_t *report = receiver_report(&job->host, job->device, &job->unit, &call->err);

	if (!report)
		return -1;
	if (changes)
		json_object_set_new(report, "changed", json_boolean(job->host.changed));
	if (call->json)
		output_json(report);
	else
		receiver_report_print(report, !changes);
	json_decref(report);
	return 0;
}

static enum exit_status job_run(struct invocation *call, struct job *job,
				int (*act)(struct job *job, struct error *err))
{
	bool changes = act != job_status;
	struct error *err = &call->err;
	bool failed;

	job->device = flag_text(call, "dev");
	if (changes && host_lock(err))
		return EXIT_FAILED;
	failed = receiver_host_open(&job->host, job->device, err) ||
		 receiver_unit_read(job->device, &job->unit, err) || act(job, err) ||
		 job_report(call, job, changes);
	receiver_host_close(&job->host);
	free(job->unit.text);
	return failed ? EXIT_FAILED : EXIT_DONE;
}

static enum exit_status run_up(struct invocation *call)
{
	struct job job = { .save = flag_given(call, "save") };
	enum exit_status status =
		config_parse(call, &job.config) ? EXIT_MISUSE : job_run(call, &job, job_up);

	receiver_config_free(&job.config);
	return status;
}

static enum exit_status run_status(struct invocation *call)
{
	return job_run(call, &(struct job){ 0 }, job_status);
}

static enum exit_status run_down(struct invocation *call)
{
	return job_run(call, &(struct job){ 0 }, job_down);
}

#define DEVICE_FLAG \
	"dev", "DEV", "the device that the balancers' packets arrive on", .required = true

static const struct flag up_flags[] = {
	{ DEVICE_FLAG },
	{ "vip", "VIP", "an address to take", .list = true, .required = true },
	{ "from", "CIDR", "where tunnel packets may come from; l2 needs none", .list = true },
	{ "tunnel-port", "N", "a UDP port for gue and fou, in place of 6080", .list = true },
	{ "mtu", "N",
	  .help = "the MTU from the balancers to here, if it is less than the device's" },
	{ .name = "save", .help = "make it last over reboots, with a systemd unit" },
	{ 0 },
};

static const struct flag device_flags[] = { { DEVICE_FLAG }, { 0 } };

const struct command receiver_commands[] = {
	{ "receiver up", "", "On a backend: take the VIPs and unwrap their tunnel packets",
	  .flags = up_flags, .run = run_up },
	{ "receiver status", "", "Show a backend's receiver and its counters",
	  .flags = device_flags, .run = run_status },
	{ "receiver down", "", "Remove all that `receiver up` added", .flags = device_flags,
	  .run = run_down },
	{ 0 },
};
