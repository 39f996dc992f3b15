/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A short spell of work on the program's tables, in which no other program can take its place. */
#pragma once

#include "sync/catalog.h"
#include "sync/setup.h"

struct turn {
	const struct program *program;
	const struct catalog *catalog;
	const struct sync_ways *ways;
	uint32_t now; /* by the flow table's clock */
	uint32_t nat_now; /* and by the sessions' */
	const struct blocks *blocks; /* this balancer's */
	struct block_array *heard_blocks; /* later ones, for it to take in */
};

/* How the parts that have connections get one. */
struct turns {
	/* False if the tables are no longer those that the connection began with. */
	bool (*begin)(void *context, struct turn *turn);
	void (*end)(void *context);
	void *context;
};

/* As from program_fine_now(). */
static inline uint64_t turn_fine_now(const struct turn *turn)
{
	return (uint64_t)turn->nat_now << (32 - HB_NAT_TIME_SHIFT);
}

static inline uint64_t turn_flow_secret(const struct turn *turn)
{
	const struct hb_config *config = &turn->program->config;

	return config->incarnation ? sync_digest(&config->flow_secret, sizeof(config->flow_secret))
				   : 0;
}
