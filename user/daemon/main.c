// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <getopt.h>
#include <grp.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "daemon/daemon.h"
#include "dataplane/bpf_util.h"
#include "util/log.h"
#include "util/paths.h"

#define EXIT_MISUSE 2
#define KEEP_GOING (-1)

static const char usage[] =
	"Usage: halbachd [OPTION]...\n"
	"Runs the Halbach load balancer in the foreground. SIGHUP reloads the file.\n"
	"\n"
	"  --config FILE         default: " DEFAULT_CONFIG ", if it exists\n"
	"  --interface DEV       in place of the file's interfaces; may be repeated\n"
	"  --socket PATH         default: $HALBACH_SOCKET, or " DEFAULT_SOCKET "\n"
	"  --socket-group NAME   may use the socket, besides root; default: " DEFAULT_GROUP
	", if it exists\n"
	"  --state-dir DIR       default: " DEFAULT_STATE_DIRECTORY "\n"
	"  --help, --version\n";

struct command_line {
	struct daemon_options daemon;
	const char *group;
};

/* Returns an exit status, or KEEP_GOING. */
static int command_line_parse(int argc, char **argv, struct command_line *line)
{
	static const struct option known[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "interface", required_argument, NULL, 'i' },
		{ "socket", required_argument, NULL, 's' },
		{ "socket-group", required_argument, NULL, 'g' },
		{ "state-dir", required_argument, NULL, 'd' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },
		{ 0 },
	};

	for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
		switch (option) {
		case 'c':
			line->daemon.file.path = optarg;
			line->daemon.file.required = true;
			break;
		case 'i':
			json_array_append_new(line->daemon.file.interfaces,
					      json_string_nocheck(optarg));
			break;
		case 's':
			line->daemon.socket = optarg;
			break;
		case 'g':
			line->group = optarg;
			break;
		case 'd':
			line->daemon.state_directory = optarg;
			break;
		case 'h':
		case 'v':
			fputs(option == 'h' ? usage : "halbachd " HALBACH_VERSION "\n", stdout);
			return EXIT_SUCCESS;
		default:
			log_line("Try \"halbachd --help\".");
			return EXIT_MISUSE;
		}
	}
	if (optind == argc)
		return KEEP_GOING;
	log_line("halbachd: unexpected \"%s\"; try \"halbachd --help\"", argv[optind]);
	return EXIT_MISUSE;
}

/* A change to many services holds a descriptor for each new table. */
static void descriptors_raise_limit(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static int serve(struct command_line *line, struct error *err)
{
	const struct group *group = getgrnam(line->group ?: DEFAULT_GROUP);

	if (!group && line->group)
		return error_set(err, "there is no group \"%s\"", line->group);
	line->daemon.socket_group = group ? group->gr_gid : (gid_t)-1;
	return daemon_run(&line->daemon, err);
}

int main(int argc, char **argv)
{
	struct command_line line = {
		.daemon.file = { .path = DEFAULT_CONFIG, .interfaces = json_array() },
		.daemon.socket = default_socket(),
		.daemon.state_directory = DEFAULT_STATE_DIRECTORY,
	};
	struct error err = { "cannot start libsodium" };
	int status;

	text_init();
	bpf_util_init();
	signal(SIGPIPE, SIG_IGN);
	descriptors_raise_limit();
	status = command_line_parse(argc, argv, &line);
	if (status == KEEP_GOING)
		status = sodium_init() < 0 || serve(&line, &err) ? EXIT_FAILURE : EXIT_SUCCESS;
	if (status == EXIT_FAILURE)
		log_line("halbachd: %s", err.text);
	json_decref(line.daemon.file.interfaces);
	return status;
}
