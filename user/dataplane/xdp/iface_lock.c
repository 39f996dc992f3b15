// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/xdp/iface_lock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"

#define LOCK_DIRECTORY "/run/halbach"
#define LOCK_PATH LOCK_DIRECTORY "/interfaces.lock"

int iface_locks_open(struct iface_locks *locks, struct error *err)
{
	struct stat namespace;

	locks->fd = -1;
	if (file_make_directory(LOCK_DIRECTORY, 0755, err))
		return -1;
	if (stat("/proc/self/ns/net", &namespace))
		return error_set(err, "cannot identify the network namespace: %m");
	locks->namespace = namespace.st_ino;
	locks->fd = open(LOCK_PATH, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	return locks->fd < 0 ? error_set(err, "cannot open %s: %m%s", LOCK_PATH,
					 geteuid() ? " (this needs root)" : "")
			     : 0;
}

void iface_locks_close(struct iface_locks *locks)
{
	if (locks->fd >= 0)
		close(locks->fd);
}

/* Each link of each namespace is one byte of the lock file, which thus stays empty. */
static struct flock iface_lock_range(const struct iface_locks *locks, uint32_t ifindex, short type)
{
	return (struct flock){ .l_type = type,
			       .l_start = (off_t)((locks->namespace & UINT32_MAX) << 31 | ifindex),
			       .l_len = 1 };
}

static int iface_lock_ask(const struct iface_locks *locks, const struct link *link, int command,
			  struct error *err)
{
	struct flock lock = iface_lock_range(locks, link->ifindex, F_WRLCK);

	if (fcntl(locks->fd, command, &lock) || (command == F_OFD_GETLK && lock.l_type != F_UNLCK))
		return error_set(err, "another halbachd is using %s", link->name);
	return 0;
}

int iface_lock_take(const struct iface_locks *locks, const struct link *link, struct error *err)
{
	return iface_lock_ask(locks, link, F_OFD_SETLK, err);
}

int iface_lock_test(const struct iface_locks *locks, const struct link *link, struct error *err)
{
	return iface_lock_ask(locks, link, F_OFD_GETLK, err);
}

void iface_lock_release(const struct iface_locks *locks, uint32_t ifindex)
{
	struct flock lock = iface_lock_range(locks, ifindex, F_UNLCK);

	fcntl(locks->fd, F_OFD_SETLK, &lock);
}

bool iface_lock_take_map(const struct iface_locks *locks, uint32_t id)
{
	struct flock lock = iface_lock_range(&(struct iface_locks){ .namespace = 0 }, id, F_WRLCK);

	return !fcntl(locks->fd, F_OFD_SETLK, &lock);
}
