/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Publishes plans. Whatever can fail for want of memory happens before the commit:
 *
 *   begin, stage each table that changed, commit, attach (attach.h), retire; or else abandon.
 *
 * One thread at a time may do that, or sweep. Any thread may use inspect.h meanwhile.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "dataplane/flow_table.h"
#include "dataplane/tables.h"

/* A service map, in memory and as a BPF map. */
struct service_map {
	struct hb_service_map *content; /* null if there is none */
	uint32_t slots;
	int fd;
};

struct dataplane {
	/* Held to replace `program` or `service_map`, and to read them from another thread. */
	pthread_mutex_t lock;
	struct program *program;
	struct program *next; /* loaded for the plan in hand, if its sizes differ */
	struct service_map service_map;
	bool has_service_cache; /* it is filled from that map */
	struct service_map next_service_map;
	struct staging staging;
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

int dataplane_begin(struct dataplane *dataplane, struct plan *plan, struct error *err);
int dataplane_stage(struct dataplane *dataplane, const struct plan_service *service,
		    const uint16_t *indexes, struct error *err);
int dataplane_commit(struct dataplane *dataplane, struct plan *plan, struct error *err);
/* Switches to the plan's VIPs and ports, and removes what those no longer lead to. */
int dataplane_retire(struct dataplane *dataplane, struct plan *plan, struct error *err);
void dataplane_abandon(struct dataplane *dataplane);

/* Whether the flow table keeps another size than the plan's, until an earlier resize has ended. */
bool dataplane_defers_resize(const struct dataplane *dataplane, const struct plan *plan);
