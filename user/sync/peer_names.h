/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a peer's ids stand for, and which of this balancer's they come to. */
#pragma once

#include "sync/catalog.h"
#include "sync/status.h"

struct peer_backend {
	struct wire_backend told;
	uint16_t own_id; /* 0 if this balancer lacks it */
	uint8_t passed_over; /* the kinds of flows to it that could not be kept here */
	bool missed; /* one of those was open */
	uint8_t taken; /* the kinds that have been kept, under the next two */
	uint16_t taken_id;
	uint32_t taken_epoch;
	struct wire_count count;
	bool uncounted; /* an open flow has come since that count */
	uint32_t looked_up; /* 1 more than the sum of both sides' renamings at the time */
};

/* Empty when zeroed. */
struct peer_names {
	struct wire_service services[HB_SERVICE_IDS];
	struct peer_backend backends[HB_BACKEND_IDS];
	uint32_t renamings; /* these two are as in struct catalog */
	uint32_t changes;
	bool cut_short; /* it has let go of a backend that had open flows, and so tells of no close
			 */
};

/* These three return false, and change nothing, if the record is invalid. */
bool peer_names_add_service(struct peer_names *names, const struct wire_service *service);
bool peer_names_add_backend(struct peer_names *names, const struct wire_backend *backend);
bool peer_names_add_count(struct peer_names *names, const struct wire_count *count);

/* This balancer's id for one of the peer's, if it keeps that kind of flow; or else 0. */
uint32_t peer_names_resolve(struct peer_names *names, const struct catalog *catalog, uint32_t id,
			    enum flow_kind kind, bool open);
/* Adds the peer's counts to those of this balancer's ids. */
void peer_names_count(struct peer_names *names, const struct catalog *catalog,
		      struct peer_counts *counts);

struct names_review {
	json_t *differing; /* as in struct peer_status; null for none */
	struct unknown_backend unknown;
	bool refetch; /* only a dump can put right what is known of its flows */
};

struct names_review peer_names_review(struct peer_names *names, const struct catalog *catalog);
