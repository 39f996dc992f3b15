/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Whether clients' TCP handshakes complete. The balancer sees no reply, but it does see that no ACK
 * follows a SYN. Health checks miss that if only replies to far clients are lost.
 */
#pragma once

#include "dataplane/flow_table.h"
#include "reconcile/applied_service.h"

/* What lasts from one sweep to the next, by backend id. */
struct handshake_history {
	struct handshake_past {
		uint32_t excused; /* entries that were opening when it last completed a handshake */
		uint32_t excused_by_service; /* or when any backend of its service did */
		int64_t completed_ms; /* when it last completed one */
		int64_t busy_since_ms; /* from when on it completed one after another until then */
		int64_t failing_since_ms; /* or 0 */
	} backends[HB_BACKEND_IDS];
};

struct handshake_trouble {
	char service[SERVICE_NAME_SIZE];
	struct hb_backend_key backend; /* the first that has it */
	uint32_t backends; /* how many have */
	uint32_t stalled; /* their handshakes */
	bool flood; /* it looks like a SYN flood instead, so no client is known to fail */
};

/* By service. It is a shared object (util/shared.h). */
struct handshake_troubles {
	struct handshake_trouble *items;
	size_t count;
};

/* After each sweep. `flooded`: SYNs have lately been left untracked. */
const struct handshake_troubles *handshakes_judge(struct handshake_history *history,
						  const struct flow_counts *counts,
						  const struct applied_services *services,
						  bool flooded, int64_t now);
