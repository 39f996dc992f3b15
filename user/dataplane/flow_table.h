/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The flow table, from user space. */
#pragma once

#include "dataplane/program.h"

/* What one sweep found, by member id. */
struct census {
	uint32_t open[HB_MEMBER_IDS];
	uint32_t closed[HB_MEMBER_IDS]; /* after FIN or RST; a half-closed one may be in use */
	uint64_t entries;
};

/* Clears expired entries and those of retired members, whose ids it then frees. */
int flows_sweep(const struct program *program, struct census *census, struct error *err);
bool flow_table_is_empty(const struct flow_table *table);
/* A flow's entry, or 0. */
uint64_t flows_find(const struct program *program, const struct hb_tuple *tuple);
