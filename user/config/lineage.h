/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Which services of one configuration succeed which of an earlier one. That goes by VIP, protocol
 * and port. A name counts only between two services that share those with no other.
 */
#pragma once

#include "config/config.h"
#include "util/succession.h"

struct descent {
	char from[SERVICE_NAME_SIZE];
	char to[SERVICE_NAME_SIZE];
	uint64_t ports; /* that pass between the two */
	uint64_t ports_before; /* all that `from` had */
};

/* By `from`, then `to`. */
struct lineage {
	struct descent *items;
	size_t count;
};

/* An owner is a service's index. The caller frees the results of these two. */
struct port_owners lineage_owners(const struct config *config);
struct lineage lineage_find(const struct config *before, const struct config *after);
/* The part of the lineage that starts from one service. It is not to be freed. */
struct lineage lineage_from(const struct lineage *lineage, const char *name);
