/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What ICMP errors say about the MTU of a tunnel. The kernel ignores them, since none of its
 * sockets or devices sent the packet that they quote.
 */
#pragma once

#include "util/addr.h"

#define HEARSAY_FLOOR 576

struct hearsay {
	struct hb_addr destination;
	struct hb_addr source;
	uint32_t mtu; /* of the outer packet */
	int64_t until_ms;
};

/* By destination. */
struct hearsays {
	struct hearsay *items;
	size_t count;
};

/* A non-blocking socket for one family's too-big errors, or -1. */
int hearsay_open(enum hb_family family);
/* Takes one message. False if there was none, or it is not about a tunnel's packet. */
bool hearsay_read(int fd, struct hearsay *hearsay);

/* Keeps it for ten minutes, and returns true, if it is lower than what is known. */
bool hearsays_note(struct hearsays *hearsays, struct hearsay hearsay);
void hearsays_expire(struct hearsays *hearsays);
