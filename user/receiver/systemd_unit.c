// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "receiver/systemd_unit.h"

#include <ctype.h>
#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "receiver/arguments.h"
#include "receiver/unit_owner.h"
#include "util/file.h"

#define COMMAND " receiver up --dev "

#define UNIT_DIRECTORY "/etc/systemd/system"
#define WANTS_DIRECTORY UNIT_DIRECTORY "/multi-user.target.wants"

#define UNIT_FORMAT                                                                        \
	"# Written by `halbach receiver up --save`; removed by `halbach receiver down`.\n" \
	"[Unit]\n"                                                                         \
	"Description=Halbach receiver on %s\n"                                             \
	"Wants=network-online.target\n"                                                    \
	"After=network-online.target\n"                                                    \
	"\n"                                                                               \
	"[Service]\n"                                                                      \
	"Type=oneshot\n"                                                                   \
	"RemainAfterExit=yes\n"                                                            \
	"ExecStart=%s%s"                                                                   \
	"# The device may appear late.\n"                                                  \
	"Restart=on-failure\n"                                                             \
	"RestartSec=5\n"                                                                   \
	"CapabilityBoundingSet=CAP_NET_ADMIN CAP_SYS_ADMIN\n"                              \
	"NoNewPrivileges=yes\n"                                                            \
	"ProtectSystem=full\n"                                                             \
	"ProtectHome=read-only\n"                                                          \
	"RestrictAddressFamilies=AF_NETLINK\n"                                             \
	"SystemCallFilter=@system-service bpf\n"                                           \
	"\n"                                                                               \
	"[Install]\n"                                                                      \
	"WantedBy=multi-user.target\n"

static void append(char **text, const char *first, const char *second)
{
	char *before = *text;

	*text = mem_format("%s%s%s", before ?: "", first, second);
	free(before);
}

/*
 * Writes as \xNN what is not a letter, a digit or in `plain`. A command line needs % and $ doubled
 * instead, because systemd expands them after it has read the escapes.
 */
static char *escape(const char *word, const char *plain, const char *doubled)
{
	char *text = mem_format("%s", "");

	for (const char *at = word; *at; at++) {
		char piece[sizeof("\\xff")] = { *at };

		if (strchr(doubled, *at))
			piece[1] = *at;
		else if (!isalnum((unsigned char)*at) && !strchr(plain, *at))
			snprintf(piece, sizeof(piece), "\\x%02x", (unsigned char)*at);
		append(&text, piece, "");
	}
	return text;
}

static char *unit_path_in(const char *directory, const char *device)
{
	char *name = escape(device, "_.-", "");
	char *path = mem_format("%s/halbach-receiver-%s.service", directory, name);

	free(name);
	return path;
}

char *receiver_unit_path(const char *device)
{
	return unit_path_in(UNIT_DIRECTORY, device);
}

/* What follows the executable, to the end of the line. */
static char *unit_arguments(const char *device, const struct receiver_config *config)
{
	char *word = escape(device, "_.-", "%$");
	char *flags = receiver_arguments(config);
	char *text = mem_format(COMMAND "%s%s\n", word, flags);

	free(flags);
	free(word);
	return text;
}

static char *unit_executable(struct error *err)
{
	char *path = realpath("/proc/self/exe", NULL);
	char *word = NULL;

	if (!path)
		error_format(err, "cannot find this executable: %m");
	else if (strpbrk(path, "\"'\\\t\n"))
		error_format(err, "systemd cannot run %s: move it to a path without quotes", path);
	else
		word = escape(path, "_.-/+", "%");
	free(path);
	return word;
}

int receiver_unit_compose(const char *device, const struct receiver_config *config,
			  struct receiver_unit *unit, struct error *err)
{
	char *executable = unit_executable(err);
	char *arguments;
	char *name;

	if (!executable)
		return -1;
	name = escape(device, "_.-", "");
	arguments = unit_arguments(device, config);
	*unit = (struct receiver_unit){ mem_format(UNIT_FORMAT, name, executable, arguments),
					.enabled = true };
	free(arguments);
	free(name);
	free(executable);
	return 0;
}

int receiver_unit_read(const char *device, struct receiver_unit *unit, struct error *err)
{
	char *link = unit_path_in(WANTS_DIRECTORY, device);
	char *path = receiver_unit_path(device);
	bool foreign = unit_owner_is_other(UNIT_DIRECTORY, path);
	struct buffer content = { 0 };
	struct error cause;
	struct stat status;
	int result = 0;

	if (!foreign && file_read(path, INPUT_MAX, &content, &cause) && errno != ENOENT)
		result = error_set(err, "%s", cause.text);
	*unit = (struct receiver_unit){ content.data, !foreign && !lstat(link, &status), foreign };
	free(path);
	free(link);
	return result;
}

static int path_remove(const char *path, struct error *err)
{
	return unlink(path) && errno != ENOENT ? error_set(err, "cannot remove %s: %m", path) : 0;
}

static int unit_enable(const char *path, const char *link, struct error *err)
{
	if (file_make_directory(WANTS_DIRECTORY, 0755, err))
		return -1;
	if (symlink(path, link) && errno != EEXIST)
		return error_set(err, "cannot create %s: %m", link);
	return 0;
}

int receiver_unit_write(const char *device, const struct receiver_unit *unit, struct error *err)
{
	char *link = unit_path_in(WANTS_DIRECTORY, device);
	char *path = receiver_unit_path(device);
	int result = unit->text ? file_replace(path, unit->text, strlen(unit->text), 0644, err)
				: path_remove(path, err);

	if (!result && unit->text)
		unit_owner_mark(path);
	if (!result)
		result = unit->enabled ? unit_enable(path, link, err) : path_remove(link, err);
	free(path);
	free(link);
	return result;
}

bool receiver_unit_equal(const struct receiver_unit *left, const struct receiver_unit *right)
{
	return left->enabled == right->enabled && !left->text == !right->text &&
	       !strcmp(left->text ?: "", right->text ?: "");
}

bool receiver_unit_restores(const struct receiver_unit *unit, const char *device,
			    const struct receiver_config *config)
{
	char *arguments = unit_arguments(device, config);
	bool restores = unit->enabled && unit->text && strstr(unit->text, arguments);

	free(arguments);
	return restores;
}

/* Where the flags after the device begin, or null. */
static const char *unit_flags(const struct receiver_unit *unit)
{
	const char *line = strstr(unit->text, "\nExecStart=");
	const char *device = line ? strstr(line, COMMAND) : NULL;

	if (!device)
		return NULL;
	device += strlen(COMMAND);
	return device + strcspn(device, " \r\n");
}

static int flags_parse(char *flags, struct receiver_config *config, struct error *err)
{
	const char *flag = "";
	char *rest;

	for (char *word = strtok_r(flags, " \t=", &rest); word;
	     word = strtok_r(NULL, " \t=", &rest)) {
		if (!strncmp(word, "--", 2))
			flag = word + 2;
		else if (receiver_argument_parse(config, flag, word, err))
			return -1;
	}
	receiver_config_normalise(config);
	return 0;
}

int receiver_unit_parse(const struct receiver_unit *unit, struct receiver_config *config,
			struct error *err)
{
	const char *start = unit_flags(unit);
	char *flags;
	int result;

	if (!start)
		return error_set(err, "its ExecStart is no `receiver up --dev` command");
	flags = mem_format("%.*s", (int)strcspn(start, "\r\n"), start);
	result = flags_parse(flags, config, err);
	free(flags);
	return result;
}

struct receiver_unit receiver_unit_edit(const struct receiver_unit *unit,
					const struct receiver_config *config)
{
	const char *start = unit_flags(unit);
	char *flags = receiver_arguments(config);
	struct receiver_unit edited = { mem_format("%.*s%s%s", (int)(start - unit->text),
						   unit->text, flags,
						   start + strcspn(start, "\r\n")),
					.enabled = unit->enabled };

	free(flags);
	return edited;
}

void receiver_unit_reload(void)
{
	static char *const words[] = { "systemctl", "daemon-reload", NULL };
	pid_t child;

	if (sd_booted() > 0 && !posix_spawnp(&child, words[0], NULL, NULL, words, environ))
		waitpid(child, NULL, 0);
}
