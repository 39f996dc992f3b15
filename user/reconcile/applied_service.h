/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A service and its backends, with the configuration, the state and the plan of each joined. */
#pragma once

#include "dataplane/ids/flow_counts.h"
#include "dataplane/plan.h"
#include "reconcile/net_snapshot.h"

struct applied_backend {
	struct hb_backend_key key;
	const struct service *service;
	const struct backend_state *state;
	const struct plan_backend *planned;
	const char *path_error; /* why packets cannot reach it, or null */
};

struct applied_service {
	char name[SERVICE_NAME_SIZE];
	const struct service *config;
	const struct plan_service *planned;
	ARRAY(struct applied_backend) backends; /* by key, with those that are being removed */
	enum hb_family unchecked_family; /* of VIPs that this host cannot send a check to, or 0 */
};

/* By name. */
struct applied_services {
	struct applied_service *items;
	size_t count;
};

/* The result points into the model, and into the plan that was made from it. */
struct applied_services applied_services_join(const struct model *model, const struct plan *plan,
					      const struct net_snapshot *net);
/* For copies of the model and the plan that `from` points into. */
struct applied_services applied_services_copy(const struct applied_services *from,
					      const struct model *model, const struct plan *plan);
void applied_services_free(struct applied_services *services);

const struct applied_service *applied_services_find(const struct applied_services *services,
						    const char *name);
const struct applied_backend *applied_service_find(const struct applied_service *service,
						   const struct hb_backend_key *key);
/* By service, then by key. */
int applied_backend_order(const struct applied_backend *left, const struct applied_backend *right);
/* Its state, as it is shown. */
const char *applied_backend_state_name(const struct applied_backend *backend);
/* Why the data plane drops the backend's packets, or null if it does not. */
const char *applied_backend_drop_reason(const struct applied_backend *backend);

/* A backend that keeps no flows has none, though the entries of silent ones still name it. */
static inline uint32_t applied_backend_open_flows(const struct applied_backend *backend,
						  const struct flow_counts *counts)
{
	return backend->planned->keeps ? counts->open[backend->planned->id] : 0;
}

/* Of those, the ones that are known only from peers. */
static inline uint32_t applied_backend_peer_flows(const struct applied_backend *backend,
						  const struct flow_counts *counts)
{
	return backend->planned->keeps ? counts->foreign[backend->planned->id] : 0;
}

static inline uint32_t applied_backend_own_flows(const struct applied_backend *backend,
						 const struct flow_counts *counts)
{
	return applied_backend_open_flows(backend, counts) -
	       applied_backend_peer_flows(backend, counts);
}
