/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a peer's ids stand for, and which of this balancer's they come to. */
#pragma once

#include "sync/catalog.h"
#include "sync/status.h"

struct peer_backend {
	struct wire_backend told;
	uint16_t own_id; /* 0 if this balancer lacks it */
	bool missed; /* an open flow to it has been passed over for that */
	uint32_t looked_up; /* 1 more than the sum of both sides' renamings at the time */
};

/* Empty when zeroed. */
struct peer_names {
	struct wire_service services[HB_SERVICE_IDS];
	struct peer_backend backends[HB_BACKEND_IDS];
	uint32_t renamings; /* these two are as in struct catalog */
	uint32_t changes;
};

/* These two return false, and change nothing, if the record is invalid. */
bool peer_names_add_service(struct peer_names *names, const struct wire_service *service);
bool peer_names_add_backend(struct peer_names *names, const struct wire_backend *backend);

/* This balancer's id for one of the peer's, or 0. `open`: a flow that matters goes there. */
uint32_t peer_names_resolve(struct peer_names *names, const struct catalog *catalog, uint32_t id,
			    bool open);

struct names_review {
	json_t *differing; /* as in struct peer_status; null for none */
	struct unknown_backend unknown;
	bool refetch; /* a backend has come whose flows were passed over */
};

struct names_review peer_names_review(struct peer_names *names, const struct catalog *catalog);
