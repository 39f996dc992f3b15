// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "dataplane/nat/session_table.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "dataplane/bpf_util.h"

/* How full each map is at its capacity. Together they then take under 128 bytes a session. */
#define SLOTS_PERCENT 85
#define SESSIONS_PER_LINE 2
/*
 * Then about one in 100,000 sessions that have no choice of port finds no slot within reach. A
 * flood fills all slots, so there is a line for each session as well.
 */
#define ROOMY_SLOTS_PER_SESSION 2

static struct hb_nat_table size_for(struct session_room room, uint32_t reach)
{
	if (room.roomy)
		return (struct hb_nat_table){ ROOMY_SLOTS_PER_SESSION * room.capacity,
					      room.capacity, .reach = HB_SESSION_REACH_MAX };
	return (struct hb_nat_table){ room.capacity * UINT64_C(100) / SLOTS_PERCENT,
				      room.capacity / SESSIONS_PER_LINE, .reach = reach };
}

static uint32_t table_lines(const struct hb_nat_table *size)
{
	return size->lines + (HB_REQUEST_REACH - 1) * HB_REQUEST_STRIDE_MAX;
}

uint32_t session_table_slots(const struct hb_nat_table *size)
{
	return size->slots ? size->slots + size->reach - 1 : 0;
}

static size_t sessions_size(const struct hb_nat_table *size)
{
	return session_table_slots(size) * sizeof(struct hb_session);
}

static size_t requests_size(const struct hb_nat_table *size)
{
	return table_lines(size) * sizeof(struct hb_request_line);
}

struct session_room session_room_for(uint32_t sessions, bool roomy)
{
	return (struct session_room){ roundup(sessions, SESSIONS_PER_LINE), sessions && roomy };
}

struct session_room session_table_room(const struct hb_nat_table *size)
{
	const bool roomy = size->slots && size->slots == ROOMY_SLOTS_PER_SESSION * size->lines;

	return (struct session_room){ size->lines * (roomy ? 1 : SESSIONS_PER_LINE), roomy };
}

uint64_t session_table_bytes(struct session_room room)
{
	const struct hb_nat_table size = size_for(room, HB_SESSION_REACH);

	return room.capacity ? sessions_size(&size) + requests_size(&size) : 0;
}

int session_table_create(struct hb_nat_table *size, struct session_room room, uint32_t reach,
			 int *fds, struct error *err)
{
	*size = size_for(room, reach);
	fds[0] = array_create("hb_sessions", sizeof(struct hb_session), session_table_slots(size),
			      BPF_F_MMAPABLE, err);
	if (fds[0] < 0)
		return -1;
	fds[1] = array_create("hb_requests", sizeof(struct hb_request_line), table_lines(size),
			      BPF_F_MMAPABLE, err);
	if (fds[1] < 0) {
		close(fds[0]);
		return -1;
	}
	size->sessions_id = map_id(fds[0]);
	size->requests_id = map_id(fds[1]);
	return 0;
}

int session_table_open(const struct hb_nat_table *size, int *fds, struct error *err)
{
	if (size->slots && ((fds[0] = bpf_map_get_fd_by_id(size->sessions_id)) < 0 ||
			    (fds[1] = bpf_map_get_fd_by_id(size->requests_id)) < 0))
		return error_set(err, "cannot open the running program's NAT sessions: %m");
	return 0;
}

int session_table_map(struct session_table *table, const struct hb_nat_table *size, const int *fds,
		      struct error *err)
{
	table->size = *size;
	if (!size->slots)
		return 0;
	table->sessions = array_map(fds[0], sessions_size(size), err);
	table->requests = array_map(fds[1], requests_size(size), err);
	return table->sessions && table->requests ? 0 : -1;
}

void session_table_unmap(const struct session_table *table)
{
	if (table->sessions)
		munmap(table->sessions, sessions_size(&table->size));
	if (table->requests)
		munmap(table->requests, requests_size(&table->size));
}

uint32_t session_table_count(const struct session_table *table)
{
	uint32_t count = 0;

	for (uint32_t slot = 0; slot < session_table_slots(&table->size); slot++)
		count += hb_session_backend(table->sessions[slot].word) != 0;
	return count;
}
