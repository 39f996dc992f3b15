/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One loaded copy of the balancer and its maps. A new copy takes over the maps of an old one. */
#pragma once

#include <stdint.h>

#include "flow.h"
#include "util/error.h"

enum program_map {
	/* These pass from each copy to the next. */
	MAP_TABLES,
	MAP_SIZED_TABLES,
	MAP_SERVICES,
	MAP_BACKENDS,
	MAP_MOVED,
	MAP_TRAFFIC,
	MAP_COUNTERS,
	MAP_ECMP_GROUPS,
	MAP_DATAGRAMS,
	MAP_SLOW,
	MAP_SLOW_RATE,
	MAP_CAPTURE,
	MAP_CAPTURED,
	/* These depend on its sizes. */
	MAP_FLOWS,
	MAP_OLD_FLOWS,
	MAP_SERVICE_MAP,
	MAP_COUNT,
};

struct flow_table {
	struct hb_flow_set *sets;
	uint32_t buckets; /* 0 if there is no such table */
};

struct program {
	struct halbach_bpf *object; /* null for one that another process loaded */
	struct hb_config config;
	int maps[MAP_COUNT];
	struct hb_service_record *services;
	struct hb_backend *backends;
	struct hb_moved *moved;
	struct hb_ecmp_group *ecmp_groups;
	struct flow_table flows;
	struct flow_table old_flows;
};

struct program_sizes {
	uint32_t buckets;
	uint32_t service_map_slots;
	bool keep_old_flows; /* only if `buckets` stays as it is */
};

/* Reads the root of any XDP program. It is zeroed if the program is not Halbach's. */
int program_read_config(int program_fd, struct hb_config *config, struct error *err);
/* Opens the maps of a running program that has this layout. */
struct program *program_adopt(uint32_t id, struct error *err);
/* `previous` may be null. If `buckets` differs from its, its flow table becomes the old one. */
struct program *program_load(const struct program *previous, const struct program_sizes *sizes,
			     struct error *err);
void program_close(struct program *program);
/* An object with the same maps and settings that is not loaded yet, or null. */
struct halbach_bpf *program_open_copy(const struct program *program, struct error *err);

int program_xdp_fd(const struct program *program);
/* The flow table's clock. */
int program_now(const struct program *program, uint32_t *now, struct error *err);

/* A new array map with 32-bit keys, or -1. */
int array_create(const char *name, size_t value_size, uint32_t entries, uint32_t flags,
		 struct error *err);
/* Maps a whole mappable array, or gives null. */
void *array_map(int fd, size_t size, struct error *err);
