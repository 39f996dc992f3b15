/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A place in libxdp's dispatcher, which runs several programs on one interface. */
#pragma once

#include "dataplane/program.h"

#define SHARERS_MAX 10 /* libxdp's limit */

bool program_is_dispatcher(int program_fd);
/* The ids of the dispatcher's programs. Returns how many there are, or -1. */
int dispatcher_list(uint32_t ifindex, uint32_t ids[SHARERS_MAX], struct error *err);
/*
 * Tries sharing on the loopback device of a namespace of its own. Where it cannot work, libxdp may
 * attach a program directly instead, and undoing that would reset some NICs twice.
 */
int dispatcher_try(const struct program *program, struct error *err);
/* Adds a copy of the program, and makes a dispatcher if there is none. */
int dispatcher_join(uint32_t ifindex, bool generic, const struct program *program,
		    struct error *err);
int dispatcher_leave(uint32_t ifindex, bool generic, uint32_t id, struct error *err);
