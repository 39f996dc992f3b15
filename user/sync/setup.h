/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What sync is to do: plain data, made by a pass. */
#pragma once

#include <linux/if_ether.h>

#include "config/blocks.h"
#include "service_map.h"
#include "sync/key.h"
#include "sync/wire.h"

/* A change to any of it ends all connections. It has no padding. */
struct sync_group {
	struct sync_key key;
	uint64_t members; /* as in struct wire_intro */
	uint32_t port;
	uint32_t peer_count; /* without this host */
	uint32_t source_count;
	struct hb_addr own; /* with family 0 if there is no route to a peer */
	struct hb_addr peers[SYNC_MEMBERS_MAX];
	struct hb_addr sources[SYNC_SOURCES_MAX];
};

/* This balancer's place among all, by address. */
static inline uint32_t sync_group_rank(const struct sync_group *group)
{
	uint32_t rank = 0;

	for (uint32_t i = 0; i < group->peer_count; i++)
		rank += addr_order(&group->peers[i], &group->own) < 0;
	return rank;
}

/* One of `interfaces`, as a NAT session's replies leave by it. */
struct sync_way {
	uint16_t name; /* as struct wire_session has it */
	bool by_detour;
	uint8_t mac[ETH_ALEN];
	uint8_t gateways[2][ETH_ALEN]; /* of the default routes by it, IPv4's first; or zero */
	uint32_t ifindex;
	uint32_t tags;
	uint32_t ports[HB_LINK_PORTS]; /* the devices that requests may come in on instead */
};

struct sync_ways {
	struct sync_way items[INTERFACES_MAX];
	size_t count;
};

/* By service id: of the settings that the fingerprint leaves out, and a failover depends on. */
struct service_digests {
	uint32_t of[HB_SERVICE_IDS];
};

struct sync_setup {
	bool runs; /* it is configured, and its key has been read */
	struct sync_group group;
	struct sync_ways ways;
	const struct service_digests *digests; /* a shared object, if it runs */
	const struct blocks *blocks; /* likewise, but it is the model's */
};
