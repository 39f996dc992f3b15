/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The exchange of flows with one group of peers. It has a thread of its own, so that neither a long
 * pass delays it, nor a peer anything else.
 */
#pragma once

#include "dataplane/dataplane.h"
#include "sync/setup.h"
#include "sync/status.h"

struct exchange;

/* `changed` is an eventfd, which is raised when `fetching` changes, or what a peer has said. */
struct exchange *exchange_open(struct dataplane *dataplane, const struct sync_setup *setup,
			       bool linked, int changed, struct error *err);
void exchange_close(struct exchange *exchange);

/* Returns false if the setup is for another group. `linked`: some interface can take traffic. */
bool exchange_follow(struct exchange *exchange, const struct sync_setup *setup, bool linked);
/* Those of the latest sweep, which are a shared object. */
void exchange_tell_counts(struct exchange *exchange, const struct flow_counts *counts);
/* A new reference. */
const struct sync_status *exchange_status(struct exchange *exchange);
