/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What peers tell each other for the policies: persistent clients, QUIC ids, debts and blocks. */
#pragma once

#include "sync/export.h"

/* A set of one of the first three policy tables. */
void export_policy_set(const struct turn *turn, enum hb_policy_table table, uint32_t set,
		       enum export_kind kind, struct records *records);
/* Those that `before`, which may be null, does not have in that version. */
void export_blocks(const struct blocks *blocks, const struct blocks *before,
		   struct records *records);

bool wire_affinity_is_valid(const struct wire_affinity *told);
/* `backend` is this balancer's id. Returns false if there is no room. */
bool import_affinity(const struct turn *turn, const struct wire_affinity *told, uint32_t backend);
void import_debt(const struct turn *turn, const struct wire_debt *told);
/* Returns false if the record is invalid. */
bool import_block(const struct turn *turn, const struct wire_block *told);
