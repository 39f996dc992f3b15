/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * ARP and neighbour discovery about VIPs, by packet sockets, so that neither the firewall nor the
 * kernel's neighbour table has a say.
 *
 * Balancers also greet each other, in either family by an ARP probe for 192.0.0.8, which no host
 * has (RFC 7600). The unused target MAC holds: "H", the flags, and the VIP's digest.
 */
#pragma once

#include <linux/if_ether.h>

#include "util/addr.h"

enum arp_nd_kind {
	ARP_ND_QUESTION,
	/* As sent, a gratuitous ARP or an unsolicited advertisement. As heard, any answer. */
	ARP_ND_CLAIM,
	ARP_ND_GREETING,
};

enum greeting_flag {
	GREETING_ANSWERS = 1, /* the sender answers for the VIP */
	GREETING_FIRM = 2, /* and would not give way */
	GREETING_ASKS = 4, /* for a greeting in return */
	GREETING_CUT_OFF = 8, /* it has no way to a healthy backend of the VIP */
	GREETING_NOTICE = 16, /* its program has just changed to what the other flags say */
};

struct arp_nd_message {
	enum arp_nd_kind kind;
	uint32_t ifindex;
	struct hb_addr vip; /* a greeting that is heard has only the digest */
	uint32_t digest; /* as heard */
	uint8_t flags;
	uint8_t from[ETH_ALEN];
	uint8_t to[ETH_ALEN]; /* zeros for everyone */
	struct hb_addr source; /* of a question; with family 0 it is a probe */
};

/* A non-blocking socket that hears one family's claims, and for IPv4 greetings too; or -1. */
int arp_nd_open(enum hb_family family);
/* By either socket. What cannot be sent is lost, as on the wire. */
void arp_nd_send(int fd, const struct arp_nd_message *message);
/* Takes one frame. Gives 1 if `message` is set, 0 if the frame is of no use, or -1 if none came. */
int arp_nd_receive(int fd, struct arp_nd_message *message);
uint32_t arp_nd_digest(const struct hb_addr *vip);
/* RFC 4291, 2.7.1. */
struct hb_addr solicited_node_group(const struct hb_addr *vip);
