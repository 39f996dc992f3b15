// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `halbach receiver`: readies a backend. It acts on the host itself, with no daemon. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output.h"
#include "cli/receiver/flags.h"
#include "cli/receiver/report.h"
#include "receiver/arguments.h"
#include "receiver/change.h"
#include "util/clock.h"
#include "util/file.h"

/* Receivers on different devices share VIPs and sysctls, and start side by side at boot. */
#define LOCK_PATH "/run/halbach-receiver.lock"
#define LOCK_WAIT_MS 30000
#define LOCK_RETRY_MS 10

struct job {
	const char *device;
	struct receiver_config given; /* by the flags */
	struct receiver_config config; /* what is to run; nothing if it has no VIP */
	struct receiver_config removed; /* by that, from what ran */
	bool save;
	struct receiver_host host;
	struct receiver_unit unit;
};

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
	job->removed = receiver_config_copy(&host->own.config);
	if (job->config.vips.count)
		receiver_config_remove(&job->removed, &job->config);
	if (job->config.vips.count ? receiver_up(host, &job->config, err)
				   : receiver_down(host, err))
		return error_prefix(err, "%s", job->device);
	/* The report says which VIPs the host lacks. */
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
	if (differs && job->unit.text && wanted.text)
		receiver_unit_reload();
	wanted.foreign = job->unit.foreign;
	free(job->unit.text);
	job->unit = wanted;
	job->host.changed |= differs;
	return 0;
}

static void config_default_port(struct receiver_config *config)
{
	if (!config->ports.count)
		*array_push(&config->ports) = RECEIVER_PORT;
}

/* Runs `job->config`, and with --save writes that as a new unit. */
static int job_apply(struct job *job, struct error *err)
{
	struct receiver_unit unit;

	if (!job->save)
		return host_change(job, err);
	if (job->unit.foreign)
		return error_set(err,
				 "--save: the unit for %s in /etc/systemd/system is for another "
				 "network namespace than this one; leave out --save, and run the "
				 "command from whatever makes this namespace",
				 job->device);
	if (receiver_unit_compose(job->device, &job->config, &unit, err))
		return -1;
	return unit_and_host_change(job, unit, err);
}

static int job_up(struct job *job, struct error *err)
{
	job->config = receiver_config_copy(&job->given);
	config_default_port(&job->config);
	return device_require(job, err) ?: job_apply(job, err);
}

/* Adds what is given to a configuration, or removes it. */
typedef int (*config_edit)(struct receiver_config *config, const struct receiver_config *given,
			   struct error *err);

static int config_add(struct receiver_config *config, const struct receiver_config *given,
		      struct error *err)
{
	receiver_config_add(config, given);
	config_default_port(config);
	if (!config->vips.count)
		return error_set(err, "there is no receiver yet, so --vip is needed");
	return receiver_check_limits(config, err);
}

static int config_remove(struct receiver_config *config, const struct receiver_config *given,
			 struct error *err)
{
	bool had_ports = config->ports.count;

	array_for_each(source, &given->sources) {
		const struct receiver_source *wider = receiver_config_trusts(config, source);

		if (wider && !array_has(&config->sources, source) &&
		    !array_has(&given->sources, wider))
			return error_set(err,
					 "--from %s is trusted as part of %s; remove that, and add "
					 "the rest again",
					 receiver_source_text(source).text,
					 receiver_source_text(wider).text);
	}
	receiver_config_remove(config, given);
	return had_ports && !config->ports.count
		       ? error_set(err, "--tunnel-port: a receiver needs one; add another first")
		       : 0;
}

/* The unit gets the same change as the receiver, so what differs between them stays so. */
static int job_edit_with_unit(struct job *job, config_edit edit, struct receiver_config *saved,
			      struct error *err)
{
	char *path = receiver_unit_path(job->device);
	int result =
		receiver_unit_parse(&job->unit, saved, err) ? error_prefix(err, "%s", path) : 0;

	free(path);
	if (result)
		return -1;
	config_default_port(saved);
	/* As before the unit has run. */
	if (edit == config_add && !receiver_exists(&job->host.own))
		receiver_config_add(&job->config, saved);
	if (edit(&job->config, &job->given, err) || edit(saved, &job->given, err))
		return -1;
	if (job->save)
		return job_apply(job, err);
	return unit_and_host_change(job,
				    saved->vips.count ? receiver_unit_edit(&job->unit, saved)
						      : (struct receiver_unit){ 0 },
				    err);
}

static int job_edit(struct job *job, config_edit edit, struct error *err)
{
	struct receiver_config saved = { 0 };
	int result;

	if (device_require(job, err))
		return -1;
	job->config = receiver_config_copy(&job->host.own.config);
	if (!job->unit.text)
		return edit(&job->config, &job->given, err) ?: job_apply(job, err);
	result = job_edit_with_unit(job, edit, &saved, err);
	receiver_config_free(&saved);
	return result;
}

static int job_add(struct job *job, struct error *err)
{
	return job_edit(job, config_add, err);
}

static int job_remove(struct job *job, struct error *err)
{
	return job_edit(job, config_remove, err);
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
	if (!receiver_config_is_empty(&job->removed))
		json_object_set_new(report, "removed", receiver_report_lists(&job->removed));
	if (call->json)
		output_json(report);
	else
		receiver_report_print(report, !changes);
	json_decref(report);
	return 0;
}

static int job_perform(struct invocation *call, struct job *job,
		       int (*act)(struct job *job, struct error *err))
{
	bool changes = act != job_status;
	struct error *err = &call->err;
	bool failed;

	if (changes && host_lock(err))
		return -1;
	failed = receiver_host_open(&job->host, job->device, err) ||
		 receiver_unit_read(job->device, &job->unit, err) || act(job, err) ||
		 job_report(call, job, changes);
	receiver_host_close(&job->host);
	free(job->unit.text);
	return failed ? -1 : 0;
}

static int given_check(const struct receiver_config *given,
		       int (*act)(struct job *job, struct error *err), struct error *err)
{
	if (act == job_up && !given->vips.count)
		return error_set(err, "--vip needs an address");
	if (act == job_remove && receiver_config_is_empty(given))
		return error_set(err, "say what to remove, with --vip, --from or --tunnel-port");
	return 0;
}

static enum exit_status job_run(struct invocation *call,
				int (*act)(struct job *job, struct error *err))
{
	struct job job = { flag_text(call, "dev"), .save = flag_given(call, "save") };
	enum exit_status status = EXIT_MISUSE;

	if (!receiver_flags_parse(call, &job.given) && !given_check(&job.given, act, &call->err))
		status = job_perform(call, &job, act) ? EXIT_FAILED : EXIT_DONE;
	receiver_config_free(&job.given);
	receiver_config_free(&job.config);
	receiver_config_free(&job.removed);
	return status;
}

static enum exit_status run_up(struct invocation *call)
{
	return job_run(call, job_up);
}

static enum exit_status run_add(struct invocation *call)
{
	return job_run(call, job_add);
}

static enum exit_status run_remove(struct invocation *call)
{
	return job_run(call, job_remove);
}

static enum exit_status run_status(struct invocation *call)
{
	return job_run(call, job_status);
}

static enum exit_status run_down(struct invocation *call)
{
	return job_run(call, job_down);
}

#define DEVICE_FLAG \
	"dev", "DEV", "the device that the balancers' packets arrive on", .required = true

#define VIP_FLAG "vip", "VIP", "an address to take", .list = true
#define FROM_FLAG "from", "CIDR", "where tunnel packets may come from; l2 needs none", .list = true
#define MTU_FLAG \
	"mtu", "N", .help = "the MTU from the balancers to here, if it is less than the device's"
#define SAVE_FLAG .name = "save", .help = "make it last over reboots, with a systemd unit"

static const struct flag up_flags[] = {
	{ DEVICE_FLAG },
	{ VIP_FLAG, .required = true },
	{ FROM_FLAG },
	{ "tunnel-port", "N", "a UDP port for gue and fou, in place of 6080", .list = true },
	{ MTU_FLAG },
	{ SAVE_FLAG },
	{ 0 },
};

static const struct flag add_flags[] = {
	{ DEVICE_FLAG }, { VIP_FLAG },
	{ FROM_FLAG },	 { "tunnel-port", "N", "another UDP port for gue and fou", .list = true },
	{ MTU_FLAG },	 { SAVE_FLAG },
	{ 0 },
};

static const struct flag remove_flags[] = {
	{ DEVICE_FLAG },
	{ "vip", "VIP", "an address to give up", .list = true },
	{ "from", "CIDR", "a source to trust no longer", .list = true },
	{ "tunnel-port", "N", "a UDP port to give up", .list = true },
	{ 0 },
};

static const struct flag device_flags[] = { { DEVICE_FLAG }, { 0 } };

const struct command receiver_commands[] = {
	{ "receiver up", "", "On a backend: take the VIPs and unwrap their tunnel packets",
	  .flags = up_flags, .run = run_up },
	{ "receiver add", "", "Add to a receiver and its saved unit, or start one",
	  .flags = add_flags, .run = run_add },
	{ "receiver remove", "", "Take VIPs or sources from a receiver and its saved unit",
	  .flags = remove_flags, .run = run_remove },
	{ "receiver status", "", "Show a backend's receiver and its counters",
	  .flags = device_flags, .run = run_status },
	{ "receiver down", "", "Remove all that `receiver up` added", .flags = device_flags,
	  .run = run_down },
	{ 0 },
};
