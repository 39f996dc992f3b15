// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `halbach capture`: what tcpdump cannot see, since XDP comes before it. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/pcapng.h"
#include "dataplane/xdp/attach.h"
#include "dataplane/capture.h"
#include "util/backend_key.h"
#include "util/clock.h"

#define DEFAULT_RATE "1000"
#define RATE_MAX 100000
#define LOOK_MS 1000
#define REASON_NAME(constant, name, meaning) #name,

struct capture {
	struct capture_filter filter;
	const char *device;
	uint32_t wanted; /* packets */
	uint32_t duration_ms; /* or 0 */
	uint32_t written;
	int64_t boot_us; /* since 1970 */
	struct pcapng out;
	int write_error; /* the errno of the first write that failed, or 0 */
};

static volatile sig_atomic_t interrupted;

/* From then on an alarm keeps coming, so that no write waits for a reader that has stalled. */
static void on_signal(UNUSED int number)
{
	interrupted = true;
	alarm(1);
}

static void signals_catch(uint32_t duration_ms)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGPIPE, SIGALRM };
	const struct itimerval timer = { .it_value = { duration_ms / 1000,
						       duration_ms % 1000 * 1000L } };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		sigaction(numbers[i], &(struct sigaction){ .sa_handler = on_signal }, NULL);
	setitimer(ITIMER_REAL, &timer, NULL);
}

static char *fate_text(const struct captured *captured)
{
	static const char *const fates[] = { [HB_FATE_FORWARDED] = "forwarded",
					     [HB_FATE_ANSWERED] = "answered",
					     [HB_FATE_PASSED] = "local",
					     [HB_FATE_SLOW_PATH] = "slow_path",
					     [HB_FATE_DROPPED] = HB_DROPS(REASON_NAME) };
	uint32_t fate = captured->packet->fate;

	return mem_format(
		"%s%s%s%s%s%s", fate >= HB_FATE_DROPPED ? "dropped reason=" : "",
		fate < ARRAY_SIZE(fates) ? fates[fate] : "unknown",
		*captured->service ? " service=" : "", captured->service,
		captured->backend.address.family ? " backend=" : "",
		captured->backend.address.family ? backend_key_text(&captured->backend).text : "");
}

static void capture_take(void *context, const struct captured *captured)
{
	const struct hb_captured *packet = captured->packet;
	struct capture *capture = context;
	char *comment;

	if (capture->written == capture->wanted || ferror(capture->out.file))
		return;
	comment = fate_text(captured);
	pcapng_write(
		&capture->out,
		&(struct pcapng_packet){ packet->ifindex, capture->boot_us + packet->time_ns / 1000,
					 packet->frame, captured->size, packet->length, comment });
	if (ferror(capture->out.file))
		capture->write_error = errno;
	capture->written++;
	free(comment);
}

static int capture_parse(struct invocation *call, struct capture *capture)
{
	struct capture_filter *filter = &capture->filter;
	struct error *err = &call->err;

	filter->service = flag_text(call, "service");
	filter->drops_only = flag_given(call, "drops");
	if (flag_given(call, "client") &&
	    addr_parse_prefix(flag_text(call, "client"), &filter->client, &filter->client_bits,
			      err))
		return error_prefix(err, "--client");
	if (number_parse(flag_text(call, "rate") ?: DEFAULT_RATE, 1, RATE_MAX, &filter->rate, err))
		return error_prefix(err, "--rate");
	if (flag_given(call, "count") &&
	    number_parse(flag_text(call, "count"), 1, UINT32_MAX, &capture->wanted, err))
		return error_prefix(err, "--count");
	if (duration_parse(flag_text(call, "duration") ?: "0", &capture->duration_ms, err))
		return error_prefix(err, "--duration");
	if (!flag_given(call, "output") && isatty(STDOUT_FILENO))
		return error_set(
			err,
			"pcapng is not for a terminal; give --output FILE, or add: | tshark -r -");
	return 0;
}

/* Its id, or 0. All interfaces of one daemon lead to the same maps. */
static uint32_t balancer_find(const char *device, struct error *err)
{
	struct netlink *netlink = netlink_open(err);
	struct attached_prog attached = { .kind = ATTACHED_NONE };
	struct links links = { 0 };
	int result = netlink ? links_read(netlink, &links, err) : -1;

	array_for_each(link, &links)
		if (!result && attached.kind != ATTACHED_BALANCER &&
		    (!device || !strcmp(link->name, device)))
			result = attach_inspect(links_base(&links, link, NULL) ?: link, &attached,
						err);
	if (!result && attached.kind != ATTACHED_BALANCER)
		error_format(err, "no balancer is attached to %.64s", device ?: "any interface");
	free(links.items);
	netlink_close(netlink);
	return attached.kind == ATTACHED_BALANCER ? attached.program : 0;
}

/* Clients' packets are nobody else's business. */
static FILE *output_open(const char *path, struct error *err)
{
	int fd = strcmp(path, "-") ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)
				   : dup(STDOUT_FILENO);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
	struct stat status;

	if (file && !fstat(fd, &status) && S_ISREG(status.st_mode))
		fchmod(fd, 0600);
	if (!file)
		error_format(err, "%s: %m", path);
	return file;
}

static bool capture_flush(struct capture *capture)
{
	if (fflush(capture->out.file) && !capture->write_error)
		capture->write_error = errno;
	return !capture->write_error;
}

static int capture_loop(struct capture *capture, struct capture_session *session, struct error *err)
{
	int64_t looked = clock_ms();

	while (capture_flush(capture) && !interrupted && capture->written < capture->wanted) {
		if (capture_poll(session, err))
			return -1;
		if (clock_ms() - looked < LOOK_MS)
			continue;
		looked = clock_ms();
		if (!capture_is_on(session, balancer_find(capture->device, err)))
			return error_set(err, "the balancer has been detached");
	}
	return 0;
}

/* Closes the session and the file. */
static int capture_write(struct capture *capture, struct capture_session *session,
			 struct error *err)
{
	unsigned long long missed;
	int result;
	int cause;

	capture->boot_us = (clock_wall_ms() - clock_ms()) * 1000;
	signals_catch(capture->duration_ms);
	pcapng_begin(&capture->out);
	fprintf(stderr, "capturing up to %u packets a second\n", capture->filter.rate);
	result = capture_loop(capture, session, err);
	if (capture_has_lapsed(session))
		fputs("warning: nothing was copied or counted while this command was held up\n",
		      stderr);
	missed = capture_close(session);
	fprintf(stderr, "%u packets captured, %llu left out by the rate limit or a slow reader\n",
		capture->written, missed);
	cause = fclose(capture->out.file) ? errno : capture->write_error;
	/* A reader that has had enough is no failure. */
	if (cause && cause != EPIPE && cause != EINTR)
		return error_set(err, "cannot write the capture: %s", strerror(cause));
	return result;
}

static enum exit_status capture_run(struct invocation *call)
{
	struct capture capture = { .device = flag_text(call, "interface"), .wanted = UINT32_MAX };
	struct capture_session *session;
	uint32_t program;
	int result;

	if (capture_parse(call, &capture))
		return EXIT_MISUSE;
	program = balancer_find(capture.device, &call->err);
	session =
		program ? capture_open(program, &capture.filter, capture_take, &capture, &call->err)
			: NULL;
	if (!session)
		return EXIT_FAILED;
	capture.out.file = output_open(flag_text(call, "output") ?: "-", &call->err);
	if (!capture.out.file) {
		capture.wanted = 0;
		capture_close(session);
		return EXIT_FAILED;
	}
	result = capture_write(&capture, session, &call->err);
	free(capture.out.ifindexes.items);
	return result ? EXIT_FAILED : EXIT_DONE;
}

static const struct flag capture_flags[] = {
	{ "output", "FILE", .help = "write there, rather than to standard output" },
	{ "service", "NAME", .help = "only that service's packets" },
	{ "client", "CIDR", .help = "only packets from there, and NAT's replies to them" },
	{ "drops", .help = "only those that are dropped" },
	{ "count", "N", .help = "stop after that many" },
	{ "duration", "TIME", .help = "stop after that long" },
	{ "rate", "N", .help = "at most that many a second (default: " DEFAULT_RATE ")" },
	{ "interface", "DEV", .help = "on a host with several daemons: one of the wanted one's" },
	{ 0 },
};

const struct command capture_commands[] = {
	{ "capture", "", "Write packets for VIPs as pcapng, each with its fate",
	  .flags = capture_flags, .run = capture_run },
	{ 0 },
};
