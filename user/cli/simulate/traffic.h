/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The flows that a simulation hashes: those of a capture file, or made-up ones. */
#pragma once

#include "config/config.h"

struct flow {
	struct hb_addr source;
	struct hb_addr destination;
	uint32_t ports; /* as in struct hb_tuple */
	uint32_t protocol;
};

/* Each flow once. */
struct traffic {
	struct flow *items;
	size_t count;
};

/* Reads pcap or pcapng. With a service, only the flows to it count. */
int traffic_read(struct traffic *traffic, const char *path, const struct service *service,
		 struct error *err);
void traffic_invent(struct traffic *traffic, size_t count);
