/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Persistent clients and QUIC ids, as the daemon reads and writes them beside the program
 * (include/policy/affinity.h). Times are in its seconds.
 */
#pragma once

#include "dataplane/ids/flow_counts.h"
#include "dataplane/plan.h"
#include "dataplane/program.h"
#include "policy/affinity.h"

#define AFFINITY_TABLES (HB_TABLE_QUIC_IDS + 1)

/* A copy of an entry, and where it is. */
struct affinity {
	struct hb_affinity_key key;
	__u64 word; /* 0 for none */
	__u64 *at;
};

/* It has no word unless it is whole. */
struct affinity affinity_read(const struct program *program, enum hb_policy_table table,
			      uint32_t set, uint32_t position);
/* The key's entry, whether it holds or not. */
struct affinity affinity_find(const struct program *program, const struct hb_affinity_key *key);
/* Whether the program would follow it. */
bool affinity_holds(const struct program *program, const struct affinity *entry, uint32_t now);
/* False if the entry is no longer as it was read. */
bool affinity_replace(const struct affinity *entry, __u64 word);
/* Adds one whose key has no entry that holds. Its fingerprint is filled in. False without room. */
bool affinity_add(const struct program *program, const struct affinity *entry, uint32_t now);
void affinity_mark_change(const struct program *program, const struct hb_affinity_key *key);

/* Clears those that no longer hold, and counts the rest. */
int affinities_sweep(const struct program *program, struct flow_counts *counts, struct error *err);
/* Copies the entries of each table that `to` has in another size. `from` may be in use. */
void affinities_move(const struct program *to, const struct program *from);
/* Gives the heirs of the plan (ids/heirs.h) what their former ids have. */
void affinities_bequeath(const struct program *program, const struct plan *plan);
