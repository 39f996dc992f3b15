/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The balancer's maps, its clock and its counters. Sizes of 1 are set by the daemon. */
#pragma once

#include "capture_maps.h"
#include "flow.h"
#include "lib/packet.h"
#include "service_map.h"
#include "slow_path_maps.h"

const volatile struct hb_config config SEC(".rodata.hb_root") = {
	.magic = HB_MAGIC,
	.layout = HB_LAYOUT_VERSION,
	.service_map_mask = (HB_SERVICE_MAP_MIN_SLOTS - 1) * sizeof(struct hb_service_map_slot),
};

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

MAP_OF_MAPS(1, ARRAY_MAP(HB_SERVICE_MAP_SIZE(HB_SERVICE_MAP_MIN_SLOTS), 1, 0))
hb_directory SEC(".maps");
MAP_OF_MAPS(HB_SERVICE_IDS, ARRAY_MAP(sizeof(struct hb_table), 1, BPF_F_MMAPABLE))
hb_tables SEC(".maps");
MAP_OF_MAPS(HB_SERVICE_IDS, ARRAY_MAP(HB_CHUNK_SIZE, 1, BPF_F_MMAPABLE | BPF_F_INNER_MAP))
hb_sized_tables SEC(".maps");

/* Only a mappable array starts on a page, and so keeps its elements on whole cache lines. */
ARRAY_MAP(sizeof(struct hb_flow_set), 1, BPF_F_MMAPABLE) hb_flows SEC(".maps");
ARRAY_MAP(sizeof(struct hb_flow_set), 1, BPF_F_MMAPABLE) hb_old_flows SEC(".maps");
ARRAY_MAP(sizeof(struct hb_backend), HB_BACKEND_IDS, BPF_F_MMAPABLE) hb_members SEC(".maps");
ARRAY_MAP(sizeof(struct hb_moved), 1, BPF_F_MMAPABLE) hb_moved SEC(".maps");

ARRAY_MAP(sizeof(struct hb_ecmp_group), HB_ECMP_GROUPS, BPF_F_MMAPABLE) hb_forks SEC(".maps");
ARRAY_MAP(sizeof(struct hb_slow_rate), 1, 0) hb_slow_rate SEC(".maps");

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
PERCPU_MAP(sizeof(struct hb_captured), 1) hb_watched SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} hb_captured SEC(".maps");

ARRAY_MAP(sizeof(struct hb_service_record), HB_SERVICE_IDS, BPF_F_MMAPABLE)
hb_services SEC(".maps");

PERCPU_MAP(sizeof(struct hb_traffic), HB_BACKEND_IDS) hb_traffic SEC(".maps");
PERCPU_MAP(sizeof(struct hb_counters), 1) hb_counters SEC(".maps");

static __always_inline void *array_at(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

static __always_inline const struct hb_directory *service_map_get(void)
{
	void *map = array_at(&hb_directory, 0);

	return likely(map) ? array_at(map, 0) : NULL;
}

/* Ticks, with 32 bits of fraction. The verifier inlines jiffies; every other clock is a call. */
static __always_inline __u64 clock_fine(void)
{
	return bpf_jiffies64() * config.tick_scale;
}

static __always_inline __u32 clock_ticks(void)
{
	return clock_fine() >> 32;
}

/* In 1/64 of a tick, which is 1/16 s. */
#define WINDOW_SHIFT (32 - 6)

static __always_inline __u32 clock_windows(void)
{
	return clock_fine() >> WINDOW_SHIFT;
}

static __always_inline void count_event(enum hb_event event)
{
	struct hb_counters *counters = array_at(&hb_counters, 0);

	if (counters)
		counters->events[event]++;
}

/* A verdict is an XDP action, or one of these, which only the side path hands to the kernel. */
enum verdict {
	VERDICT_NONE = XDP_ABORTED, /* a step has succeeded, and leaves the verdict to the next */
	VERDICT_REPLY = XDP_REDIRECT + 1, /* back to the sender, on the VLAN that it came by */
	VERDICT_TAKEN, /* the slow path has it */
	VERDICT_WATCHED, /* nothing has been done yet, since a capture is running */
	VERDICT_TAGGED,
	VERDICT_UNUSUAL,
	VERDICT_DROP_BASE = HB_COUNTERS_MAX, /* plus the reason */
	VERDICT_OVERSIZE = 1 << 16, /* plus the size that would fit */
};

#define DROP(reason) (VERDICT_DROP_BASE + HB_DROP_##reason)
