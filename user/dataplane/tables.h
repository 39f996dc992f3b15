/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Services' tables: each is built aside as a new map, and installed with one update. */
#pragma once

#include "dataplane/plan.h"
#include "dataplane/program.h"

/* Each update waits for an RCU grace period, and so many threads wait for the same one. */
#define SWAPS_AT_ONCE 128

/* A table in the kernel, mapped into memory. */
struct table_view {
	struct hb_service *head; /* null if the service has no table */
	uint16_t *slots;
	size_t bytes;
	enum program_map outer;
};

/* One change to a map of maps: `fd` is installed, or if it is -1 the entry is deleted. */
struct swap {
	enum program_map outer;
	uint32_t key;
	int fd;
};

struct swaps {
	struct swap *items;
	size_t count;
};

/* What is waiting for a commit. Removals come second, so that no packet finds its service gone. */
struct staging {
	struct swaps installs;
	struct swaps removals;
	bool slots_move;
};

int table_open(const struct program *program, uint32_t service, struct table_view *view,
	       struct error *err);
void table_close(struct table_view *view);

/*
 * `indexes` has, for each of hb_table_entries(), an index into the service's backends, or one past
 * them for none.
 */
int table_stage(const struct program *program, const struct plan_service *service,
		const uint16_t *indexes, struct staging *staging, struct error *err);
/* For the map with that id, which another program has as its table. */
int table_stage_existing(uint32_t service, uint32_t id, struct staging *staging, struct error *err);
int table_stage_removal(const struct program *program, uint32_t service, struct staging *staging,
			struct error *err);

/* When it returns, no packet is using a map that was replaced. */
int swaps_apply(const struct program *program, const struct swaps *swaps, struct error *err);
/* Returns once the packets that are now in the program have left it. */
int packets_await(const struct program *program, struct error *err);
/*
 * Packets of the slots that have been marked now write the flow table at once. This gets earlier
 * ones into it too, or their flows would follow the new table. A SYN that a flood left untracked is
 * in no log, and its ACK makes the entry; so it gives the milliseconds to wait for those, or -1.
 */
int staging_prepare(const struct program *program, struct staging *staging, struct error *err);
/* Takes out as many services' swaps as can wait for RCU together. */
struct staging staging_split(struct staging *staging);
void staging_drop(struct staging *staging, uint32_t service);
int staging_apply(const struct program *program, const struct staging *staging, struct error *err);
void staging_clear(struct staging *staging);
