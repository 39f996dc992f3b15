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

struct session_room {
	uint32_t capacity; /* 0 for no table */
	bool roomy; /* it can take sessions whose ports were chosen for a peer's table */
};

/* Of the table that is made for so many sessions. */
struct session_room session_room_for(uint32_t sessions, bool roomy);
struct session_room session_table_room(const struct hb_nat_table *size);
uint64_t session_table_bytes(struct session_room room);

static inline bool session_room_equal(struct session_room a, struct session_room b)
{
	return a.capacity == b.capacity && a.roomy == b.roomy;
}

int session_table_create(struct hb_nat_table *size, struct session_room room, uint32_t reach,
			 int *fds, struct error *err);
/* These two do nothing for a table without slots. */
int session_table_open(const struct hb_nat_table *size, int *fds, struct error *err);
int session_table_map(struct session_table *table, const struct hb_nat_table *size, const int *fds,
		      struct error *err);
void session_table_unmap(const struct session_table *table);

/* With those past the last home. */
uint32_t session_table_slots(const struct hb_nat_table *size);
uint32_t session_table_count(const struct session_table *table);
