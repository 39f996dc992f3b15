/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What ICMP errors say about the MTU of a tunnel. The kernel ignores them, since none of its
 * sockets or devices sent the packet that they quote.
 */
#pragma once

#include "util/addr.h"

#define PMTU_FLOOR 576

struct pmtu {
	struct hb_addr destination;
	struct hb_addr source;
	uint32_t mtu; /* of the outer packet */
	int64_t until_ms;
};

/* By destination. */
struct pmtus {
	struct pmtu *items;
	size_t count;
};

/* A non-blocking socket for one family's too-big errors, or -1. */
int pmtu_open(enum hb_family family);
/* Takes one message. False if there was none, or it is not about a tunnel's packet. */
bool pmtu_read(int fd, struct pmtu *pmtu);

/* Keeps it for ten minutes, and returns true, if it is lower than what is known. */
bool pmtus_note(struct pmtus *pmtus, struct pmtu pmtu);
void pmtus_expire(struct pmtus *pmtus);
