/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Decides whether this balancer answers for one VIP on one link, and what it sends about that. It
 * has no socket and no clock.
 *
 * A candidate asks first, and answers if nobody else does. Otherwise it keeps asking whoever does,
 * and takes over when that host falls silent, or says that it has stopped or is cut off from its
 * backends. Once it answers, it gives way only to a fellow balancer that outranks it. Against any
 * other host it defends the VIP (RFC 5227, 2.4).
 */
#pragma once

#include "net/arp_nd.h"
#include "reconcile/vip/vip_link.h"

/* A message that is sent several times, with growing gaps. */
struct repetition {
	uint32_t left;
	int64_t due_ms;
};

struct vip_owner {
	struct vip_link link;
	bool deciding; /* it asks in quick succession, and answers unless somebody does */
	bool settled; /* it has had a verdict since it got its role */
	bool serving; /* the program would forward what comes */
	bool published; /* the program, or the kernel, answers */
	uint32_t misses; /* questions since the rival was last heard */
	int64_t ask_ms;
	int64_t heard_ms; /* from the rival */
	int64_t doubt_ms; /* when an unknown rival becomes a stranger */
	int64_t defended_ms;
	uint8_t greeting; /* enum greeting_flag of one that is due to `greeted`, or 0 */
	uint8_t greeted[ETH_ALEN];
	struct repetition claims;
	struct repetition notices; /* greetings to all, when it stops answering or is cut off */
	uint32_t surveys;
	/* The caller sets these, so that many VIPs cost the link little more than one. */
	uint32_t crowd; /* how many there are */
	bool relieved; /* another of them watches the same fellow */
};

/* Takes all but the verdict from `link`. `resumed`: the last daemon's program answers already. */
void vip_owner_set(struct vip_owner *owner, const struct vip_link *link, bool resumed, int64_t now);
/* The plan that `link` is part of has taken effect. */
void vip_owner_publish(struct vip_owner *owner, const struct vip_link *link, int64_t now);
void vip_owner_hear(struct vip_owner *owner, const struct arp_nd_message *message, int64_t now);
/* Another VIP's owner has found that the host with this address has fallen silent. */
void vip_owner_suspect(struct vip_owner *owner, const uint8_t *mac, int64_t now);
/* When vip_owner_step() next has something to do, or INT64_MAX. */
int64_t vip_owner_due(const struct vip_owner *owner);
/* Does one thing that is due. Returns whether that is to send `message`. */
bool vip_owner_step(struct vip_owner *owner, int64_t now, struct arp_nd_message *message);
