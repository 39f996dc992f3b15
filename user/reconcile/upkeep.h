/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What follows a commit on the host: probes and their filters, multicast groups, offloads. */
#pragma once

#include "reconcile/pass.h"

/* Gives the probes to publish. `between` is called before each part, and after the last. */
struct publication upkeep_run(struct pass *pass, void (*between)(void *context), void *context);
