/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Readies the links that packets leave by but do not arrive on; see attach_exit(). */
#pragma once

#include "daemon/survey.h"

struct exits {
	uint32_t *items; /* ifindexes */
	size_t count;
};

/* Before planning. It notes the links that cannot be readied in the survey. */
void exits_open(struct exits *exits, struct survey *survey, const struct config *config);
/* After publishing. Without `wanted`, it lets go of them all. */
void exits_close_unused(struct exits *exits, struct survey *survey, const struct config *config,
			bool wanted);
