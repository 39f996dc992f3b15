/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The kernel refuses any change of a link's XDP program, even its removal, while a link right above
 * it has one. Where that one is Halbach's alone, it is lifted for the moment of the change.
 */
#pragma once

#include "net/links.h"

struct upper_program {
	const struct link *link;
	int fd;
};

struct upper_programs {
	struct upper_program *items;
	size_t count;
};

/* What cannot be lifted stays, and the kernel then says so. */
struct upper_programs upper_programs_lift(const struct links *links, const struct link *link,
					  bool (*is_own)(const struct link *));
/* Frees the list too. */
void upper_programs_put_back(struct upper_programs *lifted);
