/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The detour's veth pair (include/detour.h). Pair 0 is halbach0 and halbach1, the loop. A second
 * daemon in the namespace has the next two names.
 */
#pragma once

#include "dataplane/program.h"
#include "net/links.h"

#define DETOUR_PAIRS 16

struct detour_pair {
	struct link *entry; /* null if there is no such pair */
	struct link *loop;
};

struct detour_pair detour_pair_find(const struct links *links, uint16_t number);
/* The number of the pair that the link is an end of, or -1. `link` may be null. */
int detour_pair_number(const struct links *links, const struct link *link);
/* Takes the first names that are free. Gives the pair's number, or -1. */
int detour_pair_create(struct netlink *netlink, const struct links *links, struct error *err);
/* Puts right whatever keeps frames from passing through it and that program. */
int detour_pair_ready(struct netlink *netlink, const struct links *links, struct detour_pair pair,
		      const struct program *program, struct error *err);
