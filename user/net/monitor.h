/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Tells that links, addresses, routes or neighbours have changed. What changed is asked afresh. */
#pragma once

#include "util/error.h"

/* A non-blocking descriptor that becomes readable on a change, or -1. */
int monitor_open(struct error *err);
enum network_change {
	CHANGED_NEIGHBOURS = 1,
	CHANGED_ROUTES = 2, /* or anything that routes depend on */
};

/* Discards what has arrived, and returns a bit for each kind. */
unsigned int monitor_drain(int fd);
