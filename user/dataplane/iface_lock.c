// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/iface_lock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"

#define LOCK_DIRECTORY "/run/halbach"
#define LOCK_PATH LOCK_DIRECTORY "/interfaces.lock"

int claims_open(struct claims *claims, struct error *err)
{
	struct stat namespace;

	claims->fd = -1;
	if (file_make_directory(LOCK_DIRECTORY, 0755, err))
		return -1;
	if (stat("/proc/self/ns/net", &namespace))
		return error_set(err, "cannot identify the network namespace: %m");
	claims->namespace = namespace.st_ino;
	claims->fd = open(LOCK_PATH, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	return claims->fd < 0 ? error_set(err, "cannot open %s: %m%s", LOCK_PATH,
					  geteuid() ? " (this needs root)" : "")
			      : 0;
}

void claims_close(struct claims *claims)
{
	if (claims->fd >= 0)
		close(claims->fd);
}

/* Each link of each namespace is one byte of the lock file, which thus stays empty. */
static struct flock claim_range(const struct claims *claims, uint32_t ifindex, short type)
{
	return (struct flock){ .l_type = type,
			       .l_start = (off_t)((claims->namespace & UINT32_MAX) << 31 | ifindex),
			       .l_len = 1 };
}

static int claim_ask(const struct claims *claims, const struct link *link, int command,
		     struct error *err)
{
	struct flock lock = claim_range(claims, link->ifindex, F_WRLCK);

	if (fcntl(claims->fd, command, &lock) || (command == F_OFD_GETLK && lock.l_type != F_UNLCK))
		return error_set(err, "another halbachd is using %s", link->name);
	return 0;
}

int claim_take(const struct claims *claims, const struct link *link, struct error *err)
{
	return claim_ask(claims, link, F_OFD_SETLK, err);
}

int claim_test(const struct claims *claims, const struct link *link, struct error *err)
{
	return claim_ask(claims, link, F_OFD_GETLK, err);
}

void claim_release(const struct claims *claims, uint32_t ifindex)
{
	struct flock lock = claim_range(claims, ifindex, F_UNLCK);

	fcntl(claims->fd, F_OFD_SETLK, &lock);
}

bool claim_take_map(const struct claims *claims, uint32_t id)
{
	struct flock lock = claim_range(&(struct claims){ .namespace = 0 }, id, F_WRLCK);

	return !fcntl(claims->fd, F_OFD_SETLK, &lock);
}
