/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which owner gets whose ports, when VIPs and ports are divided anew. */
#pragma once

#include "util/addr.h"

#define NO_OWNER UINT32_MAX

struct owned_ports {
	struct hb_addr vip;
	uint32_t protocol;
	uint32_t first; /* 0 for every port that nobody lists */
	uint32_t last;
	uint32_t owner;
};

struct port_owners {
	struct owned_ports *items;
	size_t count;
};

struct succession {
	uint32_t from;
	uint32_t to; /* NO_OWNER for the ports that nobody gets */
	uint64_t ports;
};

/* By `from`, then `to`; each pair once. */
struct successions {
	struct succession *items;
	size_t count;
};

/* The caller frees the result. */
struct successions successions_find(const struct port_owners *before,
				    const struct port_owners *after);
