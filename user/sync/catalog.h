/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* This balancer's services and backends by name, as the data plane has them and peers are told. */
#pragma once

#include "dataplane/ids/flow_counts.h"
#include "dataplane/program.h"
#include "sync/wire.h"

enum flow_kind {
	KIND_TCP = HB_SERVICE_TRACK_TCP,
	KIND_UDP = HB_SERVICE_TRACK_UDP,
	KIND_CLIENT = 4,
	KIND_QUIC_ID = 8,
	KIND_SESSION = HB_SERVICE_NAT,
};

struct catalog_name {
	const char *service;
	const struct hb_backend_key *key; /* null in `service_names` */
	uint32_t id;
};

struct catalog {
	struct wire_service services[HB_SERVICE_IDS];
	uint32_t tables[HB_SERVICE_IDS]; /* the maps that those fingerprints are from */
	struct wire_backend backends[HB_BACKEND_IDS];
	uint8_t kinds[HB_BACKEND_IDS]; /* those of flows that are kept for each */
	bool former[HB_BACKEND_IDS]; /* its heirs' counts have its flows (ids/heirs.h) */
	uint32_t epochs[HB_BACKEND_IDS]; /* each rises when the id may have lost its flows */
	struct wire_count counts[HB_BACKEND_IDS];
	uint32_t renamings; /* it rises when any id comes to stand for another */
	uint32_t changes; /* and this also when a fingerprint changes */
	ARRAY(struct catalog_name) service_names; /* sorted, like the next */
	ARRAY(struct catalog_name) backend_names;
	struct records news; /* changes that have yet to be sent */
};

/* `settings` has a digest for each service id. */
void catalog_refresh(struct catalog *catalog, const struct program *program,
		     const uint32_t *settings);
void catalog_count(struct catalog *catalog, const struct flow_counts *counts);
/* Adds all that it has to `records`. */
void catalog_list(const struct catalog *catalog, struct records *records);
void catalog_free(struct catalog *catalog);

/* These two give an id, or 0. */
uint32_t catalog_find_service(const struct catalog *catalog, const char *name);
uint32_t catalog_find_backend(const struct catalog *catalog, const char *service,
			      const struct hb_backend_key *key);

/* Whether the service still has the table with the fingerprint that is listed. */
static inline bool catalog_has_table(const struct catalog *catalog, const struct program *program,
				     uint32_t service)
{
	const volatile struct hb_service_record *record = &program->services[service];

	return !record->next_table && record->table == catalog->tables[service];
}
