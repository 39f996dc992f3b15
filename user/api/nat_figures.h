/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What NAT has in use, for the views, the metrics and the warnings alike. */
#pragma once

#include "api/snapshot.h"

struct port_use {
	uint32_t used;
	uint32_t ports; /* 0 if the backend takes none */
};

struct nat_sources {
	struct hb_addr *items;
	size_t count;
};

struct port_use nat_port_use(const struct snapshot *snapshot,
			     const struct applied_backend *backend);
/* Adds this host's addresses that the backend's replies must be sent to, or under dnat by. */
void nat_sources_add(struct nat_sources *sources, const struct applied_state *applied,
		     const struct applied_backend *backend);
/* `sessions`, `capacity` and `sources`; JSON's null unless a service uses NAT. */
json_t *nat_describe(const struct snapshot *snapshot);
