/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Works out what sync is to do, and what follows from what the peers have said. */
#pragma once

#include "reconcile/pass.h"

/* Fills in the snapshot's `sync`, but for what the next adds. A key that cannot be read fails a
 * reload. */
int sync_setup_make(struct pass *pass);
/* Once services have their ids, and it is known how each interface is attached. */
void sync_setup_complete(struct applied_state *applied);
