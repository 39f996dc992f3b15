/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One loaded copy of the balancer and its maps. A new copy takes over the maps of an old one. */
#pragma once

#include <stdint.h>

#include "dataplane/nat/session_table.h"
#include "dataplane/policies/tables.h"
#include "flow_log.h"
#include "globals.h"
#include "util/error.h"

/* Those before SERVICE_MAP pass from each copy to the next. The rest depend on its sizes. */
#define PROGRAM_MAPS(X)                  \
	X(TABLES, hb_tables)             \
	X(HOP_TABLES, hb_hop_tables)     \
	X(SIZED_TABLES, hb_sized_tables) \
	X(SERVICES, hb_services)         \
	X(GLOBALS, bss)                  \
	X(HANDSHAKES, hb_handshakes)     \
	X(HEIRS, hb_heirs)               \
	X(FLOW_LOGS, hb_flow_logs)       \
	X(TRAFFIC, hb_traffic)           \
	X(COUNTERS, hb_counters)         \
	X(ECMP_GROUPS, hb_ecmp_groups)   \
	X(DATAGRAMS, hb_datagrams)       \
	X(SLOW, hb_slow)                 \
	X(SLOW_RATE, hb_slow_rate)       \
	X(CAPTURE, hb_capture)           \
	X(CAPTURED, hb_captured)         \
	X(FILTERS, hb_filters)           \
	X(SERVER_IDS, hb_server_ids)     \
	X(SERVICE_MAP, hb_service_map)   \
	X(SEQS, hb_seqs)                 \
	X(NOTES, hb_notes)               \
	X(CHANGES, hb_changes)           \
	X(REPLIES, hb_replies)           \
	X(DETOURS, hb_detours)           \
	X(CLIENTS, hb_clients)           \
	X(QUIC_IDS, hb_quic_ids)         \
	X(RATES, hb_rates)               \
	X(LOADS, hb_loads)               \
	X(FLOWS, hb_flows)               \
	X(OLD_FLOWS, hb_old_flows)       \
	X(SESSIONS, hb_sessions)         \
	X(REQUESTS, hb_requests)         \
	X(OLD_SESSIONS, hb_old_sessions) \
	X(OLD_REQUESTS, hb_old_requests)

#define MAP_ENUMERATOR(constant, name) MAP_##constant,

enum program_map {
	PROGRAM_MAPS(MAP_ENUMERATOR) MAP_COUNT
};

struct flow_table {
	struct hb_flow_set *sets;
	uint32_t buckets; /* 0 if there is no such table */
	struct hb_note_set *notes; /* only under sync, and never for the old table */
};

struct program {
	struct halbach_bpf *object; /* null for one that another process loaded */
	struct hb_config config;
	int maps[MAP_COUNT]; /* -1 where it has none */
	bool has_service_map; /* MAP_SERVICE_MAP holds one */
	struct hb_service_record *services;
	struct hb_globals *globals;
	struct hb_ecmp_group *ecmp_groups;
	struct flow_table flows;
	struct flow_table old_flows;
	struct session_table sessions;
	struct session_table old_sessions;
	uint8_t *changes; /* only under sync */
	void *policy_tables[HB_POLICY_TABLES]; /* null where it has none */
};

struct program_sizes {
	uint32_t buckets;
	uint32_t service_map_slots;
	bool sync;
	struct hb_key flow_secret; /* only under sync */
	bool keep_former_secrets;
	bool keep_old_flows; /* only if `buckets` stays as it is */
	struct session_room sessions;
	bool keep_old_sessions; /* likewise */
	bool adopt_old_sessions; /* only if it changes: the caller copies them over */
	struct policy_sizes policies;
};

static inline bool flow_set_is_empty(const struct hb_flow_set *set)
{
	uint64_t any = 0;

	for (int i = 0; i < HB_SET_ENTRIES; i++)
		any |= set->entries[i];
	return !any;
}

#define CHANGES_SIZE (2 * (size_t)HB_CHANGES)

extern const char *const program_map_names[MAP_COUNT];

/* With no maps and no settings. */
struct program *program_new(void);
/* Reads the settings of any XDP program. They are zeroed if the program is not Halbach's. */
int program_read_config(int program_fd, struct hb_config *config, struct error *err);
/* Opens the maps of a running program, which must have this layout. */
struct program *program_adopt(uint32_t id, struct error *err);
/* Once its maps are open. */
int program_map_memory(struct program *program, struct error *err);
/* Opens the flow tables that the settings name. */
int program_open_flows(struct program *program, struct error *err);
/*
 * Takes over the maps that `previous`, which may be null, has. If `buckets` differs from its, its
 * flow table becomes the old one; and so for `sessions`.
 */
struct program *program_load(const struct program *previous, const struct program_sizes *sizes,
			     struct error *err);
void program_close(struct program *program);
/* An object with the same maps and settings that is not loaded yet, or null. */
struct halbach_bpf *program_open_copy(const struct program *program, struct error *err);

/* An empty array that fits into the MAP_SERVICE_MAP of a program with so many slots, or -1. */
int service_map_create(uint32_t slots, struct error *err);

struct program_sizes program_sizes(const struct program *program);
bool program_has_sizes(const struct program *program, const struct program_sizes *sizes);
/* Whether its flow table lacks the notes or the secret that those call for. */
bool program_needs_rekeying(const struct program *program, const struct program_sizes *sizes);
int program_xdp_fd(const struct program *program);
/* One of the detour's, which are loaded only for NAT. */
int program_tc_fd(const struct program *program, const char *name);
/* The flow table's clock. */
int program_now(const struct program *program, uint32_t *now, struct error *err);
/* The NAT sessions' clock. */
int program_nat_now(const struct program *program, uint32_t *now, struct error *err);
/* The clock that the policies' times are cut from (policy/policy.h), to within 4 ms. */
int program_fine_now(const struct program *program, uint64_t *now, struct error *err);
/* Writes what every CPU's log holds into the flow table. Gives HB_FLUSH_* flags, or -1. */
int program_flush_logs(const struct program *program, struct error *err);
