// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "receiver/unit_owner.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <systemd/sd-id128.h>
#include <unistd.h>

#include "util/file.h"

/* Not in the unit's text, which should be the same whenever and wherever it is saved. */
#define MARK_ATTRIBUTE "trusted.halbach.netns"

struct mark {
	sd_id128_t boot; /* a cookie means nothing after a reboot */
	uint64_t inode; /* a copy of the file belongs to nobody, though it has the attribute */
	uint64_t netns_cookie;
};

enum sharing {
	SHARING_UNKNOWN,
	SHARING_SAME,
	SHARING_DIFFERENT,
};

static enum sharing files_compare(const char *left, const char *right)
{
	struct stat a;
	struct stat b;

	if (stat(left, &a) || stat(right, &b))
		return SHARING_UNKNOWN;
	return a.st_dev == b.st_dev && a.st_ino == b.st_ino ? SHARING_SAME : SHARING_DIFFERENT;
}

/* Whether this is the network namespace of process 1; unknown if that has other units. */
static enum sharing init_shares_network(const char *directory)
{
	char *seen_by_init = mem_format("/proc/1/root%s", directory);
	bool same_units = files_compare(directory, seen_by_init) == SHARING_SAME;

	free(seen_by_init);
	return same_units ? files_compare("/proc/self/ns/net", "/proc/1/ns/net") : SHARING_UNKNOWN;
}

static bool init_is_systemd(void)
{
	struct buffer name = { 0 };
	struct error ignored;
	bool systemd = !file_read("/proc/1/comm", INPUT_MAX, &name, &ignored) &&
		       !strcmp(name.data, "systemd\n");

	free(name.data);
	return systemd;
}

/* The mark that this namespace would give the file. */
static bool mark_make(const char *path, struct mark *mark)
{
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(mark->netns_cookie);
	struct stat status;
	bool made;

	if (fd < 0)
		return false;
	made = !getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &mark->netns_cookie, &size) &&
	       sd_id128_get_boot(&mark->boot) >= 0 && !stat(path, &status);
	if (made)
		mark->inode = status.st_ino;
	close(fd);
	return made;
}

/*
 * systemd runs a unit in its own network namespace, so process 1 decides if it can. In a container
 * or a mount namespace it may not be the one that reads the directory; then the mark decides.
 */
bool unit_owner_is_other(const char *directory, const char *path)
{
	enum sharing network = init_shares_network(directory);
	struct mark found;
	struct mark own;

	if (network == SHARING_DIFFERENT)
		return true;
	if (network == SHARING_SAME && init_is_systemd())
		return false;
	return getxattr(path, MARK_ATTRIBUTE, &found, sizeof(found)) == sizeof(found) &&
	       mark_make(path, &own) && sd_id128_equal(found.boot, own.boot) &&
	       found.inode == own.inode && found.netns_cookie != own.netns_cookie;
}

void unit_owner_mark(const char *path)
{
	struct mark mark;

	if (mark_make(path, &mark))
		setxattr(path, MARK_ATTRIBUTE, &mark, sizeof(mark), 0);
}
