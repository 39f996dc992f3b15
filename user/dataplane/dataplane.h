/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Publishes plans. Whatever can fail for want of memory happens before the commit:
 *
 *   begin, stage each table that changed, commit the filters, prepare the move; then commit the
 *   backends, the tables and the program, attach (attach.h), retire, pass on flows, and remove
 *   tables. Abandon in any case.
 *
 * One thread at a time may do that, or sweep. Beside it another may replace tables for a failover.
 * Whoever installs anything holds `writing`. Any thread may use inspect.h.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "dataplane/flow_table.h"
#include "dataplane/policies/filters.h"
#include "util/succession.h"

/* A service map, in memory and as a BPF map. */
struct service_map {
	struct hb_service_map *content; /* null if there is none */
	uint32_t slots;
	int fd;
};

struct dataplane {
	/* Held to replace `program` or `service_map`, and to read them from another thread. */
	pthread_mutex_t lock;
	struct fair_lock writing;
	struct program *program;
	/* Loaded for the plan in hand, if its sizes differ; after the commit, the one before. */
	struct program *spare;
	struct service_map service_map;
	struct port_owners owners; /* what the installed service map lists */
	ARRAY(struct hb_addr) answered_vips; /* in that of the last daemon */
	bool has_service_cache; /* it is filled from that map */
	struct service_map next_service_map;
	struct staging staging;
	struct staged_filters filters;
	bool unsettled; /* packets may still be using a path or backend that has been replaced */
	atomic_uint_fast64_t tables_swapped;
	atomic_uint_fast64_t slow_path_losses; /* packets that the daemon could not send */
};

/*
 * Takes over the state of the running program with that id, which may be an earlier release's, or
 * starts afresh if it is 0.
 */
struct dataplane *dataplane_open(uint32_t program, struct error *err);
/* What is attached keeps forwarding. */
void dataplane_close(struct dataplane *dataplane);

/* These three must not be called with `writing` held. */
int dataplane_sweep(struct dataplane *dataplane, struct flow_counts *counts, struct error *err);
/* For a dry run: whether there are ids enough. */
int dataplane_try_ids(struct dataplane *dataplane, struct plan *plan, struct error *err);
int dataplane_begin(struct dataplane *dataplane, struct plan *plan, struct error *err);

int dataplane_stage(struct dataplane *dataplane, const struct plan_service *service,
		    const uint16_t *indexes, struct staging *staging, struct error *err);
/* No failover touches them, so it needs no lock. */
int dataplane_commit_filters(struct dataplane *dataplane, struct error *err);
int dataplane_commit_backends(struct dataplane *dataplane, struct plan *plan, struct error *err);
/* Installs as many of them as take one wait for RCU, and takes those out of `staging`. */
int dataplane_commit_tables(struct dataplane *dataplane, struct staging *staging,
			    struct error *err);
int dataplane_commit_program(struct dataplane *dataplane, const struct plan *plan,
			     struct error *err);
/* Exchanges the program and the spare, as when the new one could not be attached. */
void dataplane_switch_program(struct dataplane *dataplane);
/* Switches to the plan's VIPs and ports, and retires the backends that those no longer lead to. */
int dataplane_retire(struct dataplane *dataplane, struct plan *plan, struct error *err);
/* What a program that has been replaced knows of flows, and the new one does not. No lock. */
void dataplane_pass_on_flows(struct dataplane *dataplane);
/* Those of services that are gone, and the filters that are. It needs no lock either. */
int dataplane_remove_tables(struct dataplane *dataplane, const struct plan *plan,
			    struct error *err);
void dataplane_abandon(struct dataplane *dataplane);
