/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A VIP on one of the balancer's links, and who answers ARP or neighbour solicitation for it. */
#pragma once

#include "net/links.h"

enum vip_role {
	VIP_ROLE_NONE, /* it is withdrawn, or the link cannot serve */
	VIP_ROLE_CANDIDATE, /* `announce.arp: auto` */
	VIP_ROLE_FIRM, /* `announce.arp: on` */
	VIP_ROLE_HOST, /* the link has the address, as from keepalived, so the kernel answers */
};

enum rival_kind {
	RIVAL_NONE,
	RIVAL_UNKNOWN, /* it has been greeted */
	RIVAL_FELLOW, /* it balances the VIP too */
	RIVAL_STRANGER,
};

struct vip_verdict {
	uint8_t answers; /* this host does */
	uint8_t rival; /* enum rival_kind: another host that does */
	uint8_t rival_mac[ETH_ALEN];
};

struct vip_link {
	struct hb_addr address;
	uint32_t ifindex;
	uint8_t mac[ETH_ALEN];
	struct hb_addr source; /* to ask from; with family 0 if the link has none */
	enum vip_role role;
	bool follows; /* it has no role, since another balancer has its leader (vip_leader.h) */
	bool cut_off; /* from every healthy backend of the VIP */
	struct vip_verdict verdict;
};

/* By address. */
struct vip_links {
	struct vip_link *items;
	size_t count;
};

/* Whether the program is to answer. */
static inline bool vip_link_is_answered(const struct vip_link *vip)
{
	return vip->verdict.answers && vip->role != VIP_ROLE_NONE && vip->role != VIP_ROLE_HOST;
}
