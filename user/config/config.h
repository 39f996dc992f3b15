/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A configuration: what a file says, or what runs once commands have changed that. */
#pragma once

#include <net/if.h>

#include "config/access.h"
#include "config/check.h"
#include "config/policy_values.h"
#include "config/value.h"
#include "path.h"
#include "table/table.h"
#include "util/backend_key.h"

#define SERVICES_MAX 4096
#define COMBINATIONS_MAX 65536
#define SERVICE_BACKENDS_MAX 4096
#define BACKENDS_MAX 32000
#define LIST_PREFIXES_MAX 1000000
#define PREFIXES_MAX 2000000
#define INTERFACES_MAX 64
#define SYNC_MEMBERS_MAX 32
#define SERVICE_NAME_SIZE 64

enum protocol {
	PROTOCOL_TCP,
	PROTOCOL_UDP,
	PROTOCOL_COUNT,
};

enum tracking {
	TRACKING_OFF,
	TRACKING_ON,
	TRACKING_TCP,
};

enum hash_input {
	HASH_TUPLE,
	HASH_SOURCE,
};

enum balancing {
	BALANCE_HASH,
	BALANCE_LEAST_CONNECTIONS,
};

enum on_down {
	ON_DOWN_KEEP,
	ON_DOWN_MOVE,
};

enum on_shortage {
	ON_SHORTAGE_ALL,
	ON_SHORTAGE_DROP,
	ON_SHORTAGE_WITHDRAW,
	ON_SHORTAGE_REJECT,
};

enum answer_arp {
	ARP_OFF,
	ARP_AUTO,
	ARP_ON,
};

/* What lists a backend. That decides what must bring it back after a restart or a reload. */
enum backend_source {
	BACKEND_FROM_FILE,
	BACKEND_FROM_COMMAND,
};

struct backend_config {
	struct hb_backend_key key;
	enum backend_source source;
	uint32_t weight;
	uint32_t draining;
	uint32_t backup;
	struct server_id server_id;
};

struct service {
	char name[SERVICE_NAME_SIZE];
	ARRAY(struct hb_addr) vips;
	ARRAY(struct port_range) ports;
	uint32_t protocols; /* a bit for each enum protocol */
	uint32_t forward; /* enum hb_forward */
	uint32_t tunnel_port;
	uint32_t backend_port; /* 0 for the port that the client used */
	uint32_t proxy_protocol; /* enum proxy_protocol */
	struct table_method method;
	uint32_t table_size;
	uint32_t hash; /* enum hash_input */
	uint32_t balance; /* enum balancing */
	uint32_t persist_ms; /* 0 for none */
	uint32_t persist_prefix[2]; /* IPv4's first */
	uint32_t quic;
	struct access access;
	struct rate rate_limit;
	uint32_t tracking; /* enum tracking */
	uint32_t idle_ms[PROTOCOL_COUNT];
	uint32_t second_chance;
	uint32_t single_primary;
	uint32_t drain_timeout_ms;
	uint32_t slow_start_ms;
	uint32_t on_down; /* enum on_down */
	uint32_t min_healthy; /* perhaps with QUORUM_PERCENT */
	uint32_t on_shortage; /* enum on_shortage */
	struct check check;
	ARRAY(struct backend_config) backends; /* by key */
};

struct interface_name {
	char text[IFNAMSIZ];
};

struct config {
	ARRAY(struct interface_name) interfaces;
	uint32_t xdp_mode; /* enum xdp_mode */
	uint32_t xdp_shared;
	uint32_t flows;
	uint32_t persist_clients;
	uint32_t quic_ids;
	struct access access;
	ARRAY(char) hash_key;
	ARRAY(struct hb_addr) sources;
	ARRAY(struct hb_addr) nat_sources;
	uint32_t nat_sessions;
	ARRAY(char) metrics; /* where to listen */
	uint32_t answer_arp; /* enum answer_arp */
	uint32_t announce_table; /* 0 for none */
	uint32_t hold_down_ms;
	ARRAY(struct hb_addr) sync_peers; /* empty while sync is off */
	ARRAY(char) sync_key_file;
	uint32_t sync_port;
	ARRAY(struct service) services; /* by name */
};

extern const struct setting config_settings[];
extern const struct setting service_settings[];
extern const struct setting backend_settings[];
extern const char *const protocol_names[];
extern const char *const forward_names[];

void config_init(struct config *config);
void config_copy(struct config *copy, const struct config *config);
void config_free(struct config *config);

bool config_uses_nat(const struct config *config);
struct service *config_find(const struct config *config, const char *name);
/* The same, but a name that is not there is an error. */
struct service *config_require(const struct config *config, const char *name, struct error *err);
/* Finds the service, or adds it with default settings. Pointers to other services go stale. */
struct service *config_add(struct config *config, const char *name, struct error *err);
void config_remove(struct config *config, struct service *service);

bool service_name_is_valid(const char *name);
/* A service with default settings and no name, to compare with. */
const struct service *service_defaults(void);
const struct backend_config *backend_defaults(void);

/* In their settings and backends, whatever their names and the backends' sources. */
bool service_equal(const struct service *a, const struct service *b);
bool service_has_vip(const struct service *service, const struct hb_addr *address);
/* Whether some backend has that address, on any port. */
bool service_has_host(const struct service *service, const struct hb_addr *address);
struct backend_config *service_find(const struct service *service,
				    const struct hb_backend_key *key);
/* Finds the backend, or adds it with that source and default settings. */
struct backend_config *service_add(struct service *service, const struct hb_backend_key *key,
				   enum backend_source source, struct error *err);
void service_remove(struct service *service, struct backend_config *backend);

/* Where the backend listens; 0 for the port that the client used. */
static inline uint16_t service_backend_port(const struct service *service,
					    const struct hb_backend_key *key)
{
	return key->port ?: service->backend_port;
}

/* Whether one uses NAT and the other direct return, so that no flow can pass between them. */
static inline bool services_differ_in_nat(const struct service *a, const struct service *b)
{
	return hb_forward_is_nat(a->forward) != hb_forward_is_nat(b->forward);
}

/* As the state directory spells it. */
const char *backend_source_name(enum backend_source source);
int backend_source_parse(const char *text, enum backend_source *source, struct error *err);
