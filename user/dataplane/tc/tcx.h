/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* tcx, which Linux 6.6 and later run before a device's filters. Older ones list nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TCX_PROGRAMS_MAX 64

struct tcx_hook {
	uint32_t ifindex;
	bool egress;
};

struct tcx_list {
	bool supported;
	uint32_t count;
	uint32_t ids[TCX_PROGRAMS_MAX]; /* in the order in which they run */
};

struct tcx_list tcx_read(struct tcx_hook hook);
/* Whether the name of the program with that id begins so. */
bool tcx_program_is(uint32_t id, const char *prefix);
/* These return -1 with errno set if they fail. With no link, a program outlives this process. */
int tcx_prepend(struct tcx_hook hook, int program_fd);
int tcx_remove(struct tcx_hook hook, uint32_t id);
