/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Readies the links that packets leave by; see attach_exit(). */
#pragma once

#include "dataplane/iface_lock.h"
#include "reconcile/net_snapshot.h"

struct exits {
	uint32_t *items; /* ifindexes */
	size_t count;
};

/* At start: takes on those of an earlier daemon, unless another daemon runs and may need them. */
void exits_adopt(struct exits *exits, const struct links *links, const struct claims *claims);
/* Before planning. It notes the links that cannot be readied in the survey. */
void exits_open(struct exits *exits, struct survey *survey, const struct config *config);
/* After publishing. Without `wanted`, it lets go of them all. It gives the names of those left. */
json_t *exits_close_unused(struct exits *exits, struct survey *survey, const struct config *config,
			   bool wanted);
