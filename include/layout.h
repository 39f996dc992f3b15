/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The balancer's maps. A change to one, here or in the other headers, is a new layout, which needs
 * a migration once this one is released. tests/lib/formats/ pins each layout.
 */
#pragma once

#include "address.h"
#include "hash.h"
#include "hops.h"
#include "path.h"
#include "reasons.h"

#define HB_MAGIC 0x68636162626c6168ULL
#define HB_LAYOUT_VERSION 3

/* Id 0 means none. There are ids to spare for a reload that replaces every service. */
#define HB_SERVICE_IDS 8193
#define HB_BACKEND_IDS 32768
#define HB_NAME_SIZE 64

/*
 * Fixed when the program is loaded. Every release has it in a map of this name, and has the first
 * four fields where they are, so that it can tell what any other release has attached.
 */
#define HB_CONFIG_SECTION ".rodata.hb_root"

/* The two maps of nat.h, which have a few more elements than this so that no search wraps. */
struct hb_nat_table {
	__u32 slots; /* 0 if there is no such table */
	__u32 lines;
	__u32 sessions_id;
	__u32 requests_id;
	__u32 reach; /* in how many slots from its home a session may be */
	__u32 unused;
};

#define HB_FORMER_SECRETS 4

/* Each has one element, and its code is left out, unless a service needs it. See policy/. */
enum hb_policy_table {
	HB_TABLE_CLIENTS,
	HB_TABLE_QUIC_IDS,
	HB_TABLE_RATES,
	HB_TABLE_LOADS,
	HB_POLICY_TABLES,
};

struct hb_config {
	__u64 magic;
	__u32 layout;
	__u32 tick_scale; /* ticks in a jiffy, times 2^32 */
	__u32 buckets; /* of the flow table; 0 until a daemon has loaded the program */
	__u32 old_buckets; /* of the table that flows are leaving after a resize, or 0 */
	__u32 service_map_mask; /* hb_service_map_mask() */
	/* A map keeps its name when it becomes the old one, so these tell them apart. */
	__u32 flows_id;
	struct hb_key secret;
	__u32 old_flows_id;
	__u32 serial; /* random; the same in programs that have the same maps and settings */
	struct hb_nat_table nat; /* only while a service uses NAT */
	struct hb_nat_table old_nat; /* the one that sessions are leaving after a resize */
	__u32 policy_sizes[HB_POLICY_TABLES]; /* in elements, or 0 */
	/* The flow table's. It is `secret`, until sync makes it one that all peers have. */
	struct hb_key flow_secret;
	struct hb_key former_secrets[HB_FORMER_SECRETS]; /* the latest first */
	__u32 rekeying; /* how many of those entries may still be under */
	__u32 rekeyed_at; /* a tick, soon after which the last of them was left */
	__u32 unused;
	__u32 incarnation; /* a random name for this balancer's flows; 0 while sync is off */
};

enum hb_backend_flag {
	HB_BACKEND_PATH = 1, /* which of the two paths is live */
	HB_BACKEND_KEEPS_TCP = 2,
	HB_BACKEND_KEEPS_UDP = 4,
	HB_BACKEND_KEEPS_SYN = 8, /* a repeated SYN still comes here */
};

#define HB_BACKEND_SERVICE_SHIFT 16

/* What every packet reads of one backend of one service. */
struct hb_backend {
	__u32 word; /* the service's id above the flags; 0 once retired */
	__u16 idle[2]; /* ticks that a TCP and a UDP flow may be idle */
};

/*
 * There are two paths for each backend. A new path is written beside the live one and takes over
 * with a single store to `word`, so that no packet gets half of each.
 */
#define HB_PATHS (2 * HB_BACKEND_IDS)

HB_INLINE __u32 hb_path_index(__u32 backend, __u32 word)
{
	return 2 * backend + (word & HB_BACKEND_PATH);
}

/* The rest of a backend. The program reads only the key, for lists of hops and for heirs. */
struct hb_backend_info {
	struct hb_backend_key key; /* its family is 0 while the id is free */
	__s64 since; /* the next daemon takes this up again, with the health */
	__u8 health;
	__u8 untracked; /* HB_SERVICE_TRACK_* that its service lacks; such entries are stale */
	__u8 nat; /* its flows are sessions, and not entries of the flow table */
	__u8 former; /* its flows have passed to heirs, and it lasts while entries name it */
	__u16 heir_in; /* the service under which `hb_heirs` has it, or 0 */
	__u16 estate; /* a number that former ids have in common with their heirs, or 0 */
};

/*
 * `hb_heirs`: when a service takes over ports from another, their flows' entries still name the
 * other's backends. This leads from such a backend to the id of the same one in the new service.
 */
struct hb_heir_key {
	struct hb_backend_key backend;
	__u32 service;
};

/* `hb_traffic`: for each backend and CPU. */
struct hb_traffic {
	__u64 packets;
	__u64 bytes;
};

/* `hb_counters`: for each CPU. */
struct hb_counters {
	__u64 drops[HB_COUNTERS_MAX];
	__u64 events[HB_COUNTERS_MAX];
	__u32 syn_window;
	__u32 syn_count;
	__u32 flooded; /* the window before was a flood */
	__u32 logged_before; /* the packets that the CPU had logged when the window began */
};

enum hb_service_flag {
	HB_SERVICE_TRACK_TCP = 1,
	HB_SERVICE_TRACK_UDP = 2,
	HB_SERVICE_HASH_SOURCE = 4,
	HB_SERVICE_HOPS = 8, /* second chance: hop lists follow the slots */
	HB_SERVICE_REJECTS = 16, /* a packet that has no backend is answered */
	/* A first check may yet show where its connections are, so those are not reset. */
	HB_SERVICE_UNDECIDED = 32,
	HB_SERVICE_NAT = 64,
	/* Here too, since the logs and the exceptions must follow a change of any of these. */
	HB_SERVICE_PERSIST = 128,
	HB_SERVICE_LEAST = 256,
	HB_SERVICE_QUIC = 512,
	HB_SERVICE_LIMITED = 1024,
};

#define HB_SERVICE_CHOOSES (HB_SERVICE_PERSIST | HB_SERVICE_LEAST | HB_SERVICE_QUIC)

/* The head of a service's table. */
struct hb_service {
	__u32 size;
	__u32 flags;
	struct hb_key key;
	__u64 fingerprint; /* for the daemon */
	__u64 unused[4];
};

/*
 * `hb_services`, for the daemon alone: who has each service id, and which table. On Linux 6.1 even
 * a lookup in a map of maps waits for RCU, so the daemon never asks those what they hold.
 */
struct hb_service_record {
	char name[HB_NAME_SIZE]; /* empty if the id is free */
	__u32 table; /* a map's id, or 0 */
	__u32 next_table; /* set during a swap; after a crash in one, either may be installed */
};

#define HB_TABLE_SLOTS 65537

/*
 * A table never changes once it is installed. One of the default size is a single array element
 * in `hb_tables`, whose lookups the verifier inlines. It can do that only if all inner maps have
 * one size. So `hb_hop_tables` has those with hop lists, and tables of other sizes hold the same
 * bytes in chunks, in `hb_sized_tables`.
 */
struct hb_table {
	struct hb_service service;
	__u16 slots[HB_TABLE_SLOTS]; /* backend ids */
};

struct hb_hop_table {
	struct hb_table table;
	struct hb_hop_list lists[HB_TABLE_SLOTS] __attribute__((aligned(16)));
};

#define HB_CHUNK_SIZE 1024

/* How many backend ids follow the head. */
HB_INLINE __u32 hb_table_entries(const struct hb_service *service)
{
	return service->flags & HB_SERVICE_HOPS ? hb_hop_list_index(service->size, service->size)
						: service->size;
}

HB_INLINE __u32 hb_table_slot(const struct hb_service *service, const struct hb_tuple *tuple)
{
	__u64 hash = service->flags & HB_SERVICE_HASH_SOURCE ? hb_hash_source(&service->key, tuple)
							     : hb_hash_tuple(&service->key, tuple);

	return hb_hash_reduce(hash, service->size);
}
