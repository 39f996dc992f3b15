/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One daemon for each interface. A lock ends when its process does. */
#pragma once

#include "net/links.h"

struct iface_locks {
	int fd;
	uint64_t namespace;
};

int iface_locks_open(struct iface_locks *locks, struct error *err);
void iface_locks_close(struct iface_locks *locks);

int iface_lock_take(const struct iface_locks *locks, const struct link *link, struct error *err);
/* Fails if another process has the lock. */
int iface_lock_test(const struct iface_locks *locks, const struct link *link, struct error *err);
void iface_lock_release(const struct iface_locks *locks, uint32_t ifindex);
/* The same for a map, whose id is no namespace's. False if another process has it. */
bool iface_lock_take_map(const struct iface_locks *locks, uint32_t id);
