/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Runs the exchange with peers that the applied state calls for. For the event loop's thread. */
#pragma once

#include "reconcile/applied_state.h"
#include "sync/exchange.h"

struct sync_driver {
	struct exchange *exchange; /* null while sync is off */
	int changed; /* an eventfd that is raised when a pass is due */
	struct error error; /* why it has not started, or "" */
};

int sync_driver_open(struct sync_driver *driver, struct error *err);
/* Before the data plane is closed. */
void sync_driver_close(struct sync_driver *driver);
void sync_driver_follow(struct sync_driver *driver, struct dataplane *dataplane,
			const struct applied_state *applied);
void sync_driver_tell_counts(const struct sync_driver *driver, const struct flow_counts *counts);
/* A new reference, or null while sync is off. */
const struct sync_status *sync_driver_status(const struct sync_driver *driver);
/* A new reference to those that peers have told of and the model lacks, or null for none. */
const struct blocks *sync_driver_heard_blocks(const struct sync_driver *driver);
