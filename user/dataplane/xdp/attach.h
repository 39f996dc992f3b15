/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Putting the balancer on an interface and taking it off. Nobody else's program is ever touched. */
#pragma once

#include "dataplane/program.h"
#include "net/links.h"

enum attached_kind {
	ATTACHED_NONE, /* or only other programs under a dispatcher */
	ATTACHED_FOREIGN,
	ATTACHED_EGRESS, /* see attach_egress() */
	ATTACHED_OTHER_LAYOUT, /* Halbach's, from a release whose maps this one cannot read */
	ATTACHED_BLANK, /* Halbach's, attached by `ip link` and passing everything */
	ATTACHED_BALANCER, /* of this layout, or of one that it can take over */
};

struct attached_prog {
	enum attached_kind kind;
	uint32_t program; /* its id */
	/* Of a balancer. */
	uint32_t layout;
	uint32_t serial;
	uint64_t tag;
	bool shared; /* the link has libxdp's dispatcher */
	bool doubled; /* which has a second program of Halbach's */
};

/* How the configuration wants the program attached. */
struct attach_opts {
	enum xdp_mode mode;
	bool shared;
};

int attach_inspect(const struct link *link, struct attached_prog *attached, struct error *err);
/* Like attach_inspect(), but it is an error if the balancer could not be put there. */
int attach_check(const struct link *link, struct attached_prog *attached, struct error *err);
/* Whether it has that one's instructions, settings and maps, and so need not be replaced. */
bool attached_is(const struct attached_prog *attached, const struct program *program);
/*
 * Replaces Halbach's program in place, or attaches afresh, and updates `link`. If the mode is auto
 * and only generic mode works, it succeeds and leaves the driver's reason in `err`.
 */
int attach_program(const struct links *links, struct link *link, const struct program *program,
		   struct attach_opts attach_opts, struct error *err);
/*
 * For a link without a program that packets leave by. Most drivers send frames from another's XDP
 * only while they run a program themselves, so this attaches one that passes everything.
 */
int attach_egress(struct link *link, struct error *err);
/* Removes Halbach's program, of any kind. Returns 1 if there was one, 0 if not, or -1. */
int attach_remove(const struct links *links, struct link *link, struct error *err);

const char *xdp_mode_name(enum xdp_mode mode);
