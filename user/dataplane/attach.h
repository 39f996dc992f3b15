/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Putting the balancer on an interface and taking it off. Nobody else's program is ever touched. */
#pragma once

#include "net/links.h"

enum occupant {
	OCCUPANT_NONE,
	OCCUPANT_FOREIGN,
	OCCUPANT_OTHER_LAYOUT, /* Halbach's, from a release whose maps this one cannot read */
	OCCUPANT_BLANK, /* Halbach's, attached by `ip link` and passing everything */
	OCCUPANT_BALANCER,
};

int attach_inspect(const struct link *link, enum occupant *occupant, struct error *err);
/* Like attach_inspect(), but it is an error if the balancer could not be put there. */
int attach_check(const struct link *link, enum occupant *occupant, struct error *err);
/*
 * Replaces Halbach's program in place, or attaches afresh, and updates `link`. If `mode` is auto
 * and only generic mode works, it succeeds and leaves the driver's reason in `err`.
 */
int attach_program(struct link *link, int program_fd, enum xdp_mode mode, struct error *err);
/* Removes Halbach's program, of any layout. Returns 1 if there was one, 0 if not, or -1. */
int attach_remove(struct link *link, struct error *err);

const char *xdp_mode_name(enum xdp_mode mode);
