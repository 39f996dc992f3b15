/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The policies' tables, which a program has only while a service needs them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "dataplane/plan.h"
#include "layout.h"
#include "util/error.h"

/* By enum hb_policy_table, in elements. */
struct policy_sizes {
	uint32_t of[HB_POLICY_TABLES];
};

struct policy_sizes policy_sizes_wanted(const struct plan *plan);
size_t policy_table_bytes(enum hb_policy_table table, uint32_t size);
/* The clients or QUIC ids that a table of that size is rated for. */
uint32_t policy_table_capacity(uint32_t size);

/* `tables`, `sizes` and `fds` have one element for each table. Absent ones stay null. */
int policy_tables_map(void **tables, const uint32_t *sizes, const int *fds, struct error *err);
void policy_tables_unmap(void **tables, const uint32_t *sizes);
