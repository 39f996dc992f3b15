/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the data plane is to do: plain data, made by the daemon and published by dataplane.h. */
#pragma once

#include <linux/if_ether.h>

#include "config/access.h"
#include "config/blocks.h"
#include "config/policy_values.h"
#include "nat.h"
#include "service_map.h"
#include "table/hop_lists.h"
#include "util/mem.h"
#include "util/port_set.h"

struct plan_path {
	enum hb_forward forward; /* HB_FORWARD_NONE if there is no route */
	__u32 ifindex; /* of the device below any VLANs */
	__u32 tags;
	__u32 device; /* that the route names */
	__u32 ecmp_group; /* 1 + an index into the plan's, or 0 */
	__u8 ecmp_group_id; /* set by dataplane_begin() */
	__u8 flags; /* enum hb_path_flag, but for the family */
	__u32 mtu; /* of the outer packet */
	__u16 port; /* of the tunnel; under NAT the backend's, or 0 for the client's */
	bool resolved; /* without `next_mac`, the last one known stays in use */
	__u8 own_mac[ETH_ALEN];
	__u8 next_mac[ETH_ALEN];
	struct hb_addr source; /* of a tunnel */
	/* The rest is for NAT. */
	bool lacks_ports; /* so it can take no new flows */
	__u8 nat_source_count;
	__u8 nat_sources[HB_PATH_SOURCES]; /* indexes into the plan's */
	__u8 nat_source_ids[HB_PATH_SOURCES]; /* set by dataplane_begin() */
};

struct plan_backend {
	struct hb_backend_key key;
	__u32 weight; /* 0 if it takes no new flows */
	__u32 keeps; /* HB_BACKEND_KEEPS_* */
	__u32 rank_weight; /* under second chance, its full weight; 0 if it is no hop */
	__u8 standing; /* likewise: enum standing */
	__u8 handover; /* enum handover, if it is outgoing */
	struct plan_path path;
	__u32 health; /* kept for the next daemon, like `since` */
	__s64 since;
	__s64 clients_until; /* when it loses its persistent clients, likewise steady; or 0 */
	struct server_id server_id;
	__u32 id; /* set by dataplane_begin() */
	__u32 slots; /* set when the table is built */
	struct hb_path live_path; /* set by dataplane_commit() */
};

struct plan_service {
	char name[HB_NAME_SIZE];
	struct hb_service head; /* its fingerprint is set when the table is built */
	struct table_method method;
	__u32 idle_ms[2];
	__u32 persist_ms;
	__u32 persist_prefix[2];
	struct rate rate_limit;
	struct access access; /* its lists belong to the model, like the plan's */
	bool is_shared; /* by sync */
	bool shortage;
	bool handover_stalled; /* outgoing backends serve, to avert a shortage */
	__u32 passing; /* backends that pass their check, drained or not */
	ARRAY(struct plan_backend) backends; /* by key */
	__u32 id; /* set by dataplane_begin() */
	bool only_loses_ports; /* likewise: that id gives up some, and gains none */
	bool stale; /* its table could not be installed */
};

struct plan_vip {
	struct hb_addr address;
	bool local;
	bool serves; /* or else NAT only sends from it */
	__u16 link; /* as in struct hb_vip */
};

struct plan_port {
	__u32 vip; /* an index into the plan's */
	__u32 service; /* likewise */
	__u16 first; /* 0 for any */
	__u16 last;
	__u8 protocol;
};

/* A backend id whose flows pass to a backend of the plan; see ids/heirs.h. */
struct plan_bequest {
	__u32 former;
	const struct plan_service *service;
	const struct plan_backend *heir;
};

struct plan_nat {
	__u32 sessions; /* 0 if no service uses NAT */
	__u32 client_mtu;
	struct port_range local_ports;
	ARRAY(struct hb_nat_source) sources; /* all that paths use */
};

enum plan_sync {
	SYNC_OFF,
	SYNC_ON,
	SYNC_AS_IT_IS, /* its key cannot be read */
};

struct plan {
	__u32 flows;
	__u32 persist_clients;
	__u32 quic_ids;
	struct access access;
	const struct blocks *blocks; /* it may be null */
	enum plan_sync sync;
	struct hb_key flow_secret; /* if that is on */
	struct plan_nat nat;
	ARRAY(struct plan_service) services; /* by name */
	ARRAY(struct plan_vip) vips; /* by address */
	ARRAY(struct plan_port) ports;
	ARRAY(struct hb_link) links;
	ARRAY(__u64) own_macs; /* as in include/own_macs.h, the busiest first */
	size_t unplaced_macs; /* set by dataplane_retire() */
	ARRAY(struct hb_ecmp_group) ecmp_groups;
	ARRAY(struct plan_bequest) bequests; /* set by dataplane_begin() */
};
