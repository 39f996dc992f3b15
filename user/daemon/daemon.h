/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The running daemon. */
#pragma once

#include <sys/types.h>

#include "state/model.h"

struct daemon_options {
	struct file_options file;
	const char *socket;
	gid_t socket_group; /* or -1 */
	const char *state_directory;
};

/* Starts, and serves until SIGINT or SIGTERM. What is attached then keeps forwarding. */
int daemon_run(const struct daemon_options *options, struct error *err);
