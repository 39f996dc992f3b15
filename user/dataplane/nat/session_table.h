/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The pair of maps that holds NAT's sessions (include/nat.h). `fds` has the sessions' first. */
#pragma once

#include <stdint.h>

#include "nat.h"
#include "util/error.h"

struct session_table {
	struct hb_session *sessions; /* null if there is no such table */
	struct hb_request *requests;
	struct hb_nat_table size;
};

/* The capacity of the table that is made for so many sessions. */
uint32_t session_table_round(uint32_t sessions);
uint32_t session_table_capacity(const struct hb_nat_table *size);
uint64_t session_table_bytes(uint32_t sessions);

int session_table_create(struct hb_nat_table *size, uint32_t sessions, uint32_t reach, int *fds,
			 struct error *err);
/* These two do nothing for a table without slots. */
int session_table_open(const struct hb_nat_table *size, int *fds, struct error *err);
int session_table_map(struct session_table *table, const struct hb_nat_table *size, const int *fds,
		      struct error *err);
void session_table_unmap(const struct session_table *table);

/* With those past the last home. */
uint32_t session_table_slots(const struct hb_nat_table *size);
uint32_t session_table_count(const struct session_table *table);
