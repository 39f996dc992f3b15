/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What peers send each other. Each dials every other one, and is fed that one's flows: first a
 * dump of all that it has, and then its news. A message is a type and any number of records.
 *
 * Numbers are little-endian, and ports and addresses as in packets. A message of an unknown type is
 * passed over, so a new type needs no new version. Any other change does, as does a change to the
 * flow hash or to the states and flags that records carry.
 */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "config/config.h"
#include "nat.h"
#include "policy/affinity.h"

#define SYNC_VERSION 1
#define SYNC_SOURCES_MAX (2 * HB_PATH_SOURCES)

enum message_type {
	MESSAGE_PING = 1, /* all that the one who has dialled sends */
	MESSAGE_PONG, /* the ping again, after all the news from before it */
	MESSAGE_INTRO, /* it begins the dump */
	MESSAGE_SERVICES,
	MESSAGE_BACKENDS,
	MESSAGE_FLOWS,
	MESSAGE_SESSIONS,
	MESSAGE_DUMPED,
	MESSAGE_COUNTS,
	MESSAGE_AFFINITIES,
	MESSAGE_DEBTS,
	MESSAGE_BLOCKS,
	MESSAGE_TIME, /* when the sessions that follow were as old as they say */
};

struct message {
	enum message_type type;
	const void *records; /* aligned for any of them */
	size_t size;
};

struct wire_ping {
	int64_t sent_ms; /* by its sender's clock; 0 in the pong that only proves the key */
};

struct wire_time {
	uint32_t ms; /* by its sender's clock */
};

struct wire_intro {
	uint32_t incarnation;
	uint32_t source_count;
	uint64_t flow_secret; /* a digest. Flows mean nothing under another secret. */
	uint64_t members; /* a digest of the addresses of all balancers */
	struct hb_addr sources[SYNC_SOURCES_MAX]; /* its nat.source */
};

/* These two say what an id of the sender's stands for, from now on. */
struct wire_service {
	char name[HB_NAME_SIZE]; /* empty for none */
	uint64_t fingerprint;
	uint32_t id;
	uint32_t settings; /* a digest of those that the fingerprint leaves out */
};

struct wire_backend {
	struct hb_backend_key key;
	uint16_t service; /* 0 for none */
	uint16_t id;
};

/* The open flows that the sender itself carries, whether it can share them or not. */
struct wire_count {
	uint32_t flows;
	uint16_t backend; /* 0 for all that it cannot share before their next packet */
	uint16_t ending; /* as in struct flow_counts */
};

#define WIRE_FLOW_STATE 7
#define WIRE_FLOW_FLAG 0x8000

/* One in a state that is not shared says that the flow is gone. */
struct wire_flow {
	uint64_t hash; /* its lowest bits are enum hb_flow_state */
	uint32_t origin; /* the incarnation that has last carried it */
	uint16_t backend; /* with the flag if the sender's table may disagree */
	uint16_t age; /* in ticks; with the flag for HB_FLOW_DATA */
};

#define WIRE_WAY_PLACE (INTERFACES_MAX - 1)
#define WIRE_SESSION_FLAGS (HB_SESSION_FOREIGN - 1)
#define WIRE_SESSION_TRAITS (HB_SESSION_CLIENT_IPV6 | HB_SESSION_PROXY_V2 | HB_SESSION_DIRECT)

/* As in struct hb_session, where nothing else is said. */
struct wire_session {
	uint32_t origin;
	uint32_t age; /* by the sessions' clock */
	uint16_t backend;
	uint16_t flags;
	uint32_t ports;
	uint32_t inner_ports;
	uint32_t client_seq;
	uint32_t tags;
	uint16_t way; /* the interface that the client came by: a digest of its subnet, and its
			 place */
	uint8_t router[6]; /* the MAC address that it came from */
	uint8_t traits;
	uint8_t proxy_size;
	uint8_t proxy_passed;
	uint8_t has_source; /* or else the client's address is kept */
	__be32 client[4];
	__be32 vip[4];
	__be32 source[4];
};

/* A persistent client, or a QUIC id. */
struct wire_affinity {
	struct hb_affinity_key key; /* without its service, which is the backend's */
	uint32_t age; /* in seconds */
	uint16_t backend;
	uint16_t state; /* enum hb_affinity_state */
};

/* Under `rate_limit`. Times are as in policy/rate.h. */
struct wire_debt {
	uint64_t hash; /* the fingerprint and the set, where hb_rate_hash() has them */
	uint64_t spent; /* at the sender, since its last record */
	uint64_t debt;
};

#define WIRE_FOREVER UINT32_MAX

/* As in struct block, but with the times that are left. */
struct wire_block {
	struct prefix prefix;
	uint32_t lasts_ms;
	uint32_t kept_ms;
	int64_t version;
};

_Static_assert(sizeof(struct wire_intro) == 664 && sizeof(struct wire_service) == 80 &&
		       sizeof(struct wire_backend) == 28 && sizeof(struct wire_flow) == 16 &&
		       sizeof(struct wire_session) == 88 && sizeof(struct wire_affinity) == 32 &&
		       sizeof(struct wire_debt) == 24 && sizeof(struct wire_block) == 40,
	       "records have no padding, and a change is a new version");

/* Records that are on their way out, in the order in which they are sent. */
struct records {
	ARRAY(struct wire_service) services;
	ARRAY(struct wire_backend) backends;
	ARRAY(struct wire_count) counts;
	ARRAY(struct wire_flow) flows;
	ARRAY(struct wire_session) sessions;
	ARRAY(struct wire_affinity) affinities;
	ARRAY(struct wire_debt) debts;
	ARRAY(struct wire_block) blocks;
};

static inline void records_free(struct records *records)
{
	free(records->services.items);
	free(records->backends.items);
	free(records->counts.items);
	free(records->flows.items);
	free(records->sessions.items);
	free(records->affinities.items);
	free(records->debts.items);
	free(records->blocks.items);
	*records = (struct records){ 0 };
}
