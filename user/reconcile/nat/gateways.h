/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Replies go back to the MAC address that their requests came from, which a gateway may give up. */
#pragma once

#include "dataplane/program.h"
#include "reconcile/net_snapshot.h"

/* Sends to a default route's new gateway, or its new address, the replies that went to the old. */
void gateways_follow(const struct program *program, const struct net_snapshot *before,
		     const struct net_snapshot *net);
