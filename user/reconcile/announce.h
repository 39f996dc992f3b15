/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Keeps a route in `announce.table` for each VIP that this balancer is ready to serve. */
#pragma once

#include "reconcile/reconcile.h"

/* After a commit. It sets the report's readiness. */
void announce_sync(struct pass *pass);
/* Before detaching. */
void announce_withdraw_all(struct pass *pass);
