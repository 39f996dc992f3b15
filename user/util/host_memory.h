/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How much more memory this process can have. */
#pragma once

#include <stdint.h>

/*
 * The bytes that the kernel could still allocate for this process without killing any: the least
 * of MemAvailable and the room under the limit of each memory cgroup that encloses it. File cache
 * counts as room, and swap does not. What cannot be read sets no bound, so this may be UINT64_MAX.
 */
uint64_t host_memory_available(void);
/* The same, with /proc and the cgroup mounts looked for in the directory `root`. */
uint64_t host_memory_available_in(const char *root);
