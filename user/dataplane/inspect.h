/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Reads what the kernel is doing now, and changes nothing. Safe beside a publishing thread. */
#pragma once

#include "dataplane/dataplane.h"

struct table_copy {
	uint64_t fingerprint;
	uint32_t size;
	struct hb_backend_key *slots; /* family 0 where there is no backend; the caller frees it */
};

/* A NAT session. Ports are in host order. */
struct session_view {
	uint32_t backend_id;
	uint32_t service; /* its id; for a former backend (ids/heirs.h), that of its VIP and port */
	struct hb_backend_key backend; /* as its service lists it */
	uint8_t protocol;
	struct hb_addr client;
	struct hb_addr vip;
	struct hb_addr source; /* what the backend sees */
	uint16_t client_port;
	uint16_t vip_port;
	uint16_t source_port;
	uint16_t backend_port;
	/* "opening", "established", "half-closed" or "closed"; "unanswered" or "open" for UDP */
	const char *state;
	uint32_t idle_ms;
	bool foreign; /* it is known only from a peer */
};

struct flow_choice {
	struct hb_backend_key backend; /* family 0 if there is none */
	struct hb_backend_key by_table;
	uint32_t slot;
	uint64_t hash; /* under the flow secret */
	bool tracked; /* its entry decides, rather than the table */
	bool closed; /* if so */
	bool foreign; /* likewise: it is known only from a peer */
	uint32_t idle_ms; /* likewise; rounded down to ticks */
	struct hb_backend_key hops[HB_HOPS_MAX];
	size_t hop_count;
	struct session_view session; /* if it is tracked under NAT; otherwise `state` is null */
};

struct flow_capacity {
	uint32_t flows;
	bool resizing;
	uint32_t sessions; /* 0 unless a service uses NAT */
};

/* What those below fail with, in place of -1, if a change has removed the service. */
#define INSPECT_GONE (-2)

/* Summed over the CPUs. */
int inspect_counters(struct dataplane *dataplane, struct hb_counters *counters, struct error *err);
int inspect_traffic(struct dataplane *dataplane, uint32_t backend, struct hb_traffic *traffic,
		    struct error *err);
int inspect_table(struct dataplane *dataplane, uint32_t service, struct table_copy *copy,
		  struct error *err);
/* The id of the service that has the flow's VIP, protocol and port, or 0. */
uint32_t inspect_service(struct dataplane *dataplane, const struct hb_tuple *tuple);
/* Where the next packet of a flow would go, if it is not a SYN. */
int inspect_flow(struct dataplane *dataplane, uint32_t service, const struct hb_tuple *tuple,
		 struct flow_choice *choice, struct error *err);
struct flow_capacity inspect_capacity(struct dataplane *dataplane);

/* What a NAT backend has sent back. It is zero for any other. */
int inspect_replies(struct dataplane *dataplane, uint32_t backend, struct hb_traffic *traffic,
		    struct error *err);

/* Returns false to end the walk. */
typedef bool (*session_taker)(void *context, const struct session_view *session);

int inspect_sessions(struct dataplane *dataplane, session_taker take, void *context,
		     struct error *err);

typedef void (*backend_taker)(void *context, const char *service,
			      const struct hb_backend_info *backend, const struct hb_path *path);

/* Calls `take` for each backend that the last daemon left. Only before the first plan. */
void inspect_backends(const struct dataplane *dataplane, backend_taker take, void *context);

typedef void (*answered_taker)(void *context, const struct hb_addr *vip);

/* Likewise, for each VIP that its program answers ARP for. */
void inspect_answered_vips(const struct dataplane *dataplane, answered_taker take, void *context);
