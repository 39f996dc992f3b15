/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The packets that the daemon itself deals with: the slow path's, and ICMP errors about tunnels. */
#pragma once

#include <event2/event.h>

#include "dataplane/dataplane.h"
#include "reconcile/applied_state.h"

struct packet_io;

/* Path MTUs that it learns go into `pmtus`, and `pmtu_fell` is then called. */
struct packet_io *packet_io_open(struct event_base *base, struct pmtus *pmtus,
				 void (*pmtu_fell)(void *context), void *context);
void packet_io_close(struct packet_io *io);

/* Holds `applied` until the next call. */
void packet_io_follow(struct packet_io *io, const struct applied_state *applied);
/* Begins to take packets, once the program runs and packet_io_follow() has been called. */
int packet_io_listen(struct packet_io *io, struct dataplane *dataplane, struct error *err);
