/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Reads what the policies know. Like dataplane/inspect.h, it is safe beside a publishing thread. */
#pragma once

#include "dataplane/dataplane.h"
#include "policy/affinity.h"
#include "util/prefix.h"

/* A persistent client. */
struct client_view {
	struct prefix prefix;
	uint32_t service; /* its id */
	struct hb_backend_key backend; /* with family 0 if there is none */
	uint32_t idle_ms;
	bool opening; /* only SYNs have come from it */
	bool foreign; /* a peer has seen its last packet */
};

struct policy_question {
	const struct plan_service *service;
	struct hb_addr client;
	struct hb_backend_key by_table;
	struct hb_backend_key bound; /* the backend of its flow, if it has one */
	uint32_t hash; /* of its flow */
	struct hb_affinity_key connection_id; /* with length 0 for none; its service is left out */
};

/* What each of the service's policies would do. Backends have family 0 where there is none. */
struct policy_answer {
	uint32_t flows_allowed; /* at once */
	uint32_t wait_ms; /* for the next, if that is 0 */
	struct hb_backend_key by_server_id;
	struct hb_backend_key by_learnt_id;
	struct client_view client;
	struct hb_backend_key by_prefix; /* the table's choice for a new client */
	struct hb_backend_key by_load;
	uint32_t least_connections; /* of that one */
};

int inspect_policies(struct dataplane *dataplane, const struct policy_question *question,
		     struct policy_answer *answer, struct error *err);

typedef void (*client_taker)(void *context, const struct client_view *client);

int inspect_clients(struct dataplane *dataplane, client_taker take, void *context,
		    struct error *err);
/* What the table is rated for, or 0. */
uint32_t inspect_affinity_capacity(struct dataplane *dataplane, enum hb_policy_table table);
