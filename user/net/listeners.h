/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The host's TCP sockets that listen, and its UDP sockets that are not connected. */
#pragma once

#include "util/addr.h"

struct listener {
	struct hb_addr address;
	uint16_t port;
	uint8_t protocol;
	bool ipv6_only;
};

struct listeners {
	struct listener *items;
	size_t count;
};

/* Adds those of one protocol. The caller frees them. */
int listeners_read(struct listeners *listeners, uint8_t protocol, struct error *err);
/* Whether it gets packets for that address, on its port. */
bool listener_takes(const struct listener *listener, const struct hb_addr *address);
