/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The maps that the balancer shares with the daemon. That sizes the flow tables, the service map,
 * the rings and the hash maps when it loads the program.
 */
#pragma once

#include "capture_maps.h"
#include "flow_log.h"
#include "globals.h"
#include "lib/packet.h"
#include "service_map.h"
#include "slow_path_maps.h"

const volatile struct hb_config config SEC(HB_CONFIG_SECTION) = {
	.magic = HB_MAGIC,
	.layout = HB_LAYOUT_VERSION,
	.service_map_mask = (HB_SERVICE_MAP_MIN_SLOTS - 1) * sizeof(struct hb_service_map_slot),
};

struct hb_globals globals;

#define ARRAY_OF(kind, size, entries, flags) \
	__uint(type, kind);                  \
	__uint(key_size, sizeof(__u32));     \
	__uint(value_size, size);            \
	__uint(max_entries, entries);        \
	__uint(map_flags, flags)

#define ARRAY_MAP(size, entries, flags)                             \
	struct {                                                    \
		ARRAY_OF(BPF_MAP_TYPE_ARRAY, size, entries, flags); \
	}
#define PERCPU_MAP(size, entries)                                      \
	struct {                                                       \
		ARRAY_OF(BPF_MAP_TYPE_PERCPU_ARRAY, size, entries, 0); \
	}
#define MAP_OF_MAPS(entries, inner)                                              \
	struct {                                                                 \
		ARRAY_OF(BPF_MAP_TYPE_ARRAY_OF_MAPS, sizeof(__u32), entries, 0); \
		__array(values, inner);                                          \
	}

MAP_OF_MAPS(1, ARRAY_MAP(HB_SERVICE_MAP_SIZE(HB_SERVICE_MAP_MIN_SLOTS), 1, BPF_F_MMAPABLE))
hb_service_map SEC(".maps");
MAP_OF_MAPS(HB_SERVICE_IDS, ARRAY_MAP(sizeof(struct hb_table), 1, BPF_F_MMAPABLE))
hb_tables SEC(".maps");
MAP_OF_MAPS(HB_SERVICE_IDS, ARRAY_MAP(sizeof(struct hb_hop_table), 1, BPF_F_MMAPABLE))
hb_hop_tables SEC(".maps");
MAP_OF_MAPS(HB_SERVICE_IDS, ARRAY_MAP(HB_CHUNK_SIZE, 1, BPF_F_MMAPABLE | BPF_F_INNER_MAP))
hb_sized_tables SEC(".maps");

/* Only a mappable array starts on a page, and so keeps its elements on whole cache lines. */
ARRAY_MAP(sizeof(struct hb_flow_set), 1, BPF_F_MMAPABLE) hb_flows SEC(".maps");
ARRAY_MAP(sizeof(struct hb_flow_set), 1, BPF_F_MMAPABLE) hb_old_flows SEC(".maps");
ARRAY_MAP(sizeof(struct hb_seq_set), 1, BPF_F_MMAPABLE) hb_seqs SEC(".maps");
ARRAY_MAP(sizeof(struct hb_note_set), 1, BPF_F_MMAPABLE) hb_notes SEC(".maps");
ARRAY_MAP(sizeof(struct hb_change_line), 1, BPF_F_MMAPABLE) hb_changes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct hb_handshake);
} hb_handshakes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, HB_BACKEND_IDS);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(key_size, sizeof(struct hb_heir_key));
	__uint(value_size, sizeof(__u32));
} hb_heirs SEC(".maps");

ARRAY_MAP(sizeof(struct hb_ecmp_group), HB_ECMP_GROUPS, BPF_F_MMAPABLE) hb_ecmp_groups SEC(".maps");
ARRAY_MAP(sizeof(struct hb_rate), 1, 0) hb_slow_rate SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct hb_datagram);
} hb_datagrams SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} hb_slow SEC(".maps");

ARRAY_MAP(sizeof(struct hb_capture), 1, BPF_F_MMAPABLE) hb_capture SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} hb_captured SEC(".maps");

ARRAY_MAP(sizeof(struct hb_service_record), HB_SERVICE_IDS, BPF_F_MMAPABLE)
hb_services SEC(".maps");

PERCPU_MAP(sizeof(struct hb_flow_log), 1) hb_flow_logs SEC(".maps");
PERCPU_MAP(sizeof(struct hb_traffic), HB_BACKEND_IDS) hb_traffic SEC(".maps");
PERCPU_MAP(sizeof(struct hb_counters), 1) hb_counters SEC(".maps");

static __always_inline void *array_at(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

/* Every id has 15 bits, but the verifier must see that. */
static __always_inline __u64 backend_index(__u64 id)
{
	opaque(id);
	return id % HB_BACKEND_IDS;
}

static __always_inline const struct hb_backend *backend_get(__u32 id)
{
	return &globals.backends[backend_index(id)];
}

/* The half of a backend's pair of paths that its word names. */
static __always_inline const struct hb_path *path_get(__u32 id, __u32 word)
{
	__u64 index = hb_path_index(id, word);
	const struct hb_path *path;

	opaque(index);
	path = &globals.paths[index % HB_PATHS];
	/* Or the compiler works the address out anew for each field. */
	opaque(path);
	return path;
}

static __always_inline const struct hb_path *path_get_live(__u32 id)
{
	return path_get(id, READ_ONCE(backend_get(id)->word));
}
